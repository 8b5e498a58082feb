"""`status` and `explain`."""

import json

import pytest
from bootstrap import CLUSTER, Node
from scratch_node import CLIENT_CERT, DROP_IN, KUBECONFIG, authority

from testbed import REPOSITORY, kubeconfig, nodestrap
from testbed.imds import INSTANCE_ID


@pytest.fixture
def node(tmp_path):
    node = Node(tmp_path)
    node.put("/proc/sys/kernel/random/boot_id", "first\n")
    return node


def screen(node):
    return dict(line.split(None, 1) for line in node.call("status").stdout.splitlines())


def test_status_of_a_machine_that_was_never_applied(node):
    nothing = {"generation": "none", "drift": "none", "verdict": "none in this boot", "notices": "none"}
    assert screen(node) == {"node": "node1", **nothing}


def test_status_shows_identity_generation_verdict_and_certificate_without_asking_anyone(node, imds):
    node.boot(CLUSTER + '[node]\nname = "web-1"\n')
    cert = authority("old").issue("system:node:web-1")
    node.put(CLIENT_CERT, cert.pem + cert.key_pem)
    node.put(KUBECONFIG, kubeconfig("https://api.example.test", authority("old"), cert))
    rows, status = screen(node), node.ask("status")
    assert (rows["node"], rows["instance"], rows["lifecycle"]) == ("web-1", INSTANCE_ID, "spot")
    assert rows["generation"].startswith("1 (") and "The files are in place" in rows["verdict"]
    assert rows["certificate"] == f"expires {cert.certificate.not_valid_after_utc:%FT%TZ}"
    assert (status["instance-id"], status["generation"], status["verdict"]["ok"]) == (INSTANCE_ID, 1, True)
    assert imds.requests == []


def test_status_names_an_edited_file_and_drops_the_verdict_of_an_earlier_boot(node):
    node.boot(CLUSTER)
    node.put(DROP_IN, node.read(DROP_IN) + "Nice=1\n")
    node.put("/proc/sys/kernel/random/boot_id", "second\n")
    rows = screen(node)
    assert DROP_IN in rows["drift"] and rows["verdict"] == "none in this boot"


def test_status_stops_asking_for_kubeadm_join_once_that_has_run(node):
    kubelet_conf = "/etc/kubernetes/kubelet.conf"
    flags = f"--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig={kubelet_conf}"
    node.put("/usr/lib/systemd/system/kubelet.service", f"[Service]\nExecStart=/usr/bin/kubelet {flags}\n")
    node.boot('[node.labels]\nteam = "web"\n')
    assert "Run `kubeadm join`" in screen(node)["verdict"]
    node.put(kubelet_conf, kubeconfig("https://api.example.test", authority("old"), "token"))
    assert "kubeadm" not in screen(node)["verdict"]


def test_every_code_is_in_the_catalog_and_every_error_has_a_remedy():
    codes = json.loads(nodestrap("explain", "--output", "json").stdout)["codes"]
    catalog = (REPOSITORY / "packaging/nodestrap.catalog").read_text()
    assert len({code["message-id"] for code in codes}) == len(codes) == catalog.count("\n-- ")
    for code in codes:
        assert f"-- {code['message-id']}\nSubject: {code['summary']}\n" in catalog
    errors = [code for code in codes if code["severity"] == "error"]
    assert errors
    assert [error for error in errors if not error["remedy"]] == []


def test_explain_takes_a_code_or_its_message_id_and_suggests_the_nearest():
    text = nodestrap("explain", "swap-on").stdout
    assert text.startswith("error swap-on\nSwap is on") and "swapoff -a" in text
    assert nodestrap("explain", text.rpartition("MESSAGE_ID=")[2].strip()).stdout == text
    assert "the nearest is swap-on" in nodestrap("explain", "swapon", status=2).stderr
