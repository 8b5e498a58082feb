"""Thirty seeded changes, good and bad, to a node with a running pod. NODESTRAP_SEED chooses another thirty."""

import os
import random
from collections.abc import Callable
from dataclasses import dataclass

import pytest
from day_two import CRI, RUNTIMES, SECOND_ADDRESS, TYPO, LiveNode, second_address

from testbed import Cert

pytestmark = pytest.mark.guest

CHANGES = 30
CONTAINERD_CONFIG = "/etc/containerd/config.toml"
KUBELET_CONFIG = "/etc/kubernetes/kubelet/config.json"
BOOTSTRAP = "/etc/kubernetes/bootstrap-kubelet.conf"
DROP_IN = "/etc/systemd/system/kubelet.service.d/20-nodestrap.conf"


@dataclass
class Change:
    name: str
    is_good: bool
    settings: dict
    is_in_force: Callable[[], bool]


def changes(node, plane, number):
    """Every kind of change, with values that no other `number` has. Good ones are looked for in what runs."""

    def process_file(unit, name):
        return node.out(f"tr '\\0' '\\n' </proc/$(systemctl show --value -p MainPID {unit})/{name}").splitlines()

    def has_pods_limit():
        return plane.node()["status"]["capacity"]["pods"] == str(50 + number)

    def has_oom_score():
        return process_file("containerd", "oom_score_adj") == [str(-100 - number)]

    def bad(name, settings, path, words):
        return Change(name, False, settings, lambda: words in node.read(path))

    is_direct = node.settings["cluster.api-server"] == plane.guest_url
    address = SECOND_ADDRESS if is_direct else plane.guest_url
    token = f"abcdef.{number:016}"
    other_ca = Cert.authority("another").pem
    pods_limit = {"kubelet.config.maxPods": 50 + number}
    oom_score = {"containerd.config.oom_score": -100 - number}
    nowhere = f"nowhere-{number}"
    return [
        Change("kubelet's setting", True, pods_limit, has_pods_limit),
        Change("containerd's setting", True, oom_score, has_oom_score),
        Change("both settings", True, pods_limit | oom_score, lambda: has_pods_limit() and has_oom_score()),
        Change(
            "a label",
            True,
            {"node.labels.turn": str(number)},
            lambda: plane.node()["metadata"]["labels"].get("turn") == str(number),
        ),
        Change(
            "a variable",
            True,
            {"kubelet.environment.TURN": str(number)},
            lambda: f"TURN={number}" in process_file("kubelet", "environ"),
        ),
        Change(
            "the other address",
            True,
            {"cluster.api-server": address},
            lambda: "kubelet" in node.out(f"ss -Htnp dport = {address.rpartition(':')[2]}"),
        ),
        Change("a token", True, {"cluster.bootstrap-token": token}, lambda: token in node.read(BOOTSTRAP)),
        bad("a closed port", {"cluster.api-server": TYPO}, BOOTSTRAP, TYPO),
        bad("another CA", {"cluster.ca-data": other_ca}, "/etc/kubernetes/pki/ca.crt", other_ca),
        bad("a name without a token", {"node.name": nowhere}, DROP_IN, nowhere),
        bad("a dead proxy", {"kubelet.environment.HTTPS_PROXY": "http://127.0.0.1:9"}, DROP_IN, "127.0.0.1:9"),
        bad("an address that the host lacks", {"node.ip": "10.9.9.9"}, DROP_IN, "10.9.9.9"),
        bad("a missing certificate", {"kubelet.config.tlsCertFile": f"/{nowhere}"}, KUBELET_CONFIG, nowhere),
        bad("a missing runtime", {f"{RUNTIMES}.runc.options.BinaryName": nowhere}, CONTAINERD_CONFIG, nowhere),
        bad("a runtime that fails", {f"{RUNTIMES}.runc.options.Root": f"/proc/{nowhere}"}, CONTAINERD_CONFIG, nowhere),
        bad("no network", {f"{CRI}.cni.conf_dir": f"/etc/{nowhere}"} | pods_limit, CONTAINERD_CONFIG, nowhere),
        bad("no sandbox image", {"images.sandbox": f"testbed.invalid/{nowhere}:1"}, CONTAINERD_CONFIG, nowhere),
    ]


def test_the_node_works_after_each_change_and_the_exit_status_tells_whether_that_is_in_force(plane):
    chance = random.Random(os.environ.get("NODESTRAP_SEED", "1"))
    mismatches = []
    with second_address(), LiveNode(plane) as node:
        node.settings["apply.pull-timeout"] = "5s"
        node.join()
        node.pin_versions()
        # Each kind comes once, and the rest are drawn freely.
        kinds = list(range(len(changes(node, plane, 0))))
        kinds += chance.choices(kinds, k=CHANGES - len(kinds))
        chance.shuffle(kinds)

        for number, kind in enumerate(kinds, 1):
            change = changes(node, plane, number)[kind]
            result = node.apply(change.settings, status=None)
            told = f"{number}. {change.name}: exit {result.returncode}: {result.stderr.splitlines()[-1:]}"
            print(told)
            has_succeeded = result.returncode == 0
            is_in_force = change.is_in_force()
            if not has_succeeded == is_in_force == change.is_good:
                mismatches.append(f"{told}; in force: {is_in_force}")
            try:
                node.assert_works(f"new-{number}")
            except (AssertionError, TimeoutError) as error:
                pytest.fail("\n".join([*mismatches, f"the node does not work after {told}: {error}"]))
    assert mismatches == []
