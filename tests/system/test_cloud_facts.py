"""Facts, identity and labels on Azure and Compute Engine."""

import base64
import gzip
import json
import shutil

import pytest
from bare_node import PROGRAMS, BareNode
from bootstrap import CLUSTER, KUBELET_CONFIG, TOML_TYPE, mime
from other_clouds import DMI_DIRECTORY, LIFECYCLE, CloudNode
from scratch_node import CLIENT_CERT, DMI, KUBECONFIG, STATE, authority, cluster

from testbed import REPOSITORY, AzureImds, GceMetadata, kubeconfig, nodestrap, spawn_nodestrap
from testbed.azure import GROUP, GROUP_IN_PROVIDER_ID
from testbed.gce import FLAVOR
from testbed.metadata import BY_FIRMWARE, Reply, Stall

IMPATIENT = ("--set", "cloud.timeout=1500ms")
USER_DATA = mime((TOML_TYPE, CLUSTER)).encode()
DOCUMENT = "/metadata/instance"
on_azure = pytest.mark.parametrize("cloud", [AzureImds], ids=["azure"], indirect=True)
on_gce = pytest.mark.parametrize("cloud", [GceMetadata], ids=["gce"], indirect=True)


@pytest.fixture
def node(tmp_path, cloud):
    return CloudNode(tmp_path, cloud)


def identity(node):
    return tuple(node.flags().get(flag) for flag in ("hostname-override", "provider-id", "node-ip"))


def join(node, name):
    """Leaves what kubelet does when it joins under this name, and returns its certificate."""
    cert = authority("a").issue(f"system:node:{name}")
    node.put(CLIENT_CERT, cert.pem + cert.key_pem, 0o600)
    node.put(KUBECONFIG, kubeconfig("https://a.example.test", authority("a"), cert), 0o600)
    return node.read(CLIENT_CERT)


def test_a_config_in_user_data_gives_a_spot_node_with_the_clouds_identity(node, cloud):
    marks = '[node.spot]\ntaints = ["spot={zone}:NoSchedule"]\n[node.labels]\n"example.test/type" = "{instance-type}"\n'
    cloud.set_user_data(mime(("text/cloud-config", "#cloud-config"), (TOML_TYPE, CLUSTER + marks)).encode())
    node.call("apply")
    zone, size = {"azure": ("westeurope-2", "Standard_D4s_v5"), "gce": ("us-central1-a", "e2-medium")}[cloud.provider]
    assert identity(node) == (cloud.node_name, cloud.provider_id, "10.0.2.15")
    assert node.labels() == {LIFECYCLE: "spot", "example.test/type": size, **cloud.spot_labels}
    assert node.flags()["register-with-taints"] == f"spot={zone}:NoSchedule"
    assert node.ask("status")["lifecycle"] == "spot"


def test_recorded_facts_plan_the_same_node_elsewhere(node, cloud):
    (node.dir / "facts.json").write_text(json.dumps(node.ask("facts", config=CLUSTER)))
    planned = node.ask("plan", config=CLUSTER)["changes"]
    cloud.stop()
    assert node.ask("plan", "--facts", "facts.json", config=CLUSTER)["changes"] == planned


def test_no_cloud_is_probed_for(node, cloud):
    for name in cloud.dmi.keys() - {"sys_vendor"}:
        node.path(f"{DMI_DIRECTORY}/{name}").unlink()
    facts = node.ask("facts")
    assert (facts["aws"], cloud.provider in facts, cloud.requests) == (None, False, [])
    assert node.instance("--set", f"cloud.provider={cloud.provider}")["lifecycle"] == "spot"


def test_metadata_never_goes_through_a_proxy(node):
    proxies = dict.fromkeys(["HTTP_PROXY", "http_proxy", "ALL_PROXY"], "http://127.0.0.1:9")
    assert node.instance(*IMPATIENT, env=proxies)["lifecycle"] == "spot"


@pytest.mark.parametrize("fault", [Reply(500), Reply(200, "<html>", FLAVOR), Reply(404), Stall(60)], ids=repr)
def test_a_metadata_fault_is_never_on_demand(node, cloud, fault):
    cloud.faults[DOCUMENT if cloud.provider == "azure" else "preemptible"] = [fault] * 100
    assert "[metadata-unreachable]" in node.refusal(*IMPATIENT, config=CLUSTER, status=1)
    findings = node.ask("doctor", *IMPATIENT, config=CLUSTER, status=1)["findings"]
    assert "metadata-unreachable" in [finding["code"] for finding in findings]


def test_a_machine_that_is_made_again_from_its_disk_gets_credentials_of_its_own(node, cloud):
    node.call("apply", config=cluster("a"))
    certificate = join(node, cloud.node_name)
    node.call("apply", config=cluster("a"))
    assert node.read(CLIENT_CERT) == certificate

    cloud.replace_machine()
    node.call("apply", config=cluster("a"))
    assert not node.path(CLIENT_CERT).exists()
    assert identity(node)[:2] == (cloud.node_name, cloud.provider_id)


def test_a_node_that_was_set_up_before_its_cloud_was_known_keeps_its_identity(node, cloud):
    node.call("apply", "--set", "cloud.provider=none", config=cluster("a"))
    certificate = join(node, "node1")
    for change in ("", "kubelet.config.maxPods = 50\n"):
        node.call("apply", config=change + cluster("a"))
        assert identity(node) == ("node1", None, None)
        assert (node.read(CLIENT_CERT), node.labels()[LIFECYCLE]) == (certificate, "spot")

    cloud.replace_machine()
    node.put(DMI, "22222222-2222-2222-2222-222222222222\n")
    node.call("apply", config=cluster("a"))
    assert identity(node)[:2] == (cloud.node_name, cloud.provider_id)


def test_the_first_releases_own_state_keeps_its_identity(node):
    shutil.copytree(REPOSITORY / "tests/state/format-1/root", node.root, symlinks=True, dirs_exist_ok=True)
    before = identity(node)
    node.call("apply", config=cluster("a"))
    assert (identity(node), node.labels()[LIFECYCLE]) == (before, "spot")


def test_a_node_that_kubeadm_has_joined_keeps_its_name_when_nodestrap_takes_the_join_over(node):
    node.call("apply", config="node.labels.team = 'web'")
    certificate = join(node, "node1")
    node.call("apply", config=cluster("a"))
    assert (identity(node)[0], node.read(CLIENT_CERT)) == ("node1", certificate)


def test_a_config_for_a_mixed_fleet_that_the_first_release_took_is_still_taken(node):
    only_aws = 'node.spot = { labels.ami = "{ami-id}", taints = ["zone={zone-id}:NoSchedule"] }\n'
    node.call("apply", config=f'{only_aws}kubelet.config.shutdownGracePeriodCriticalPods = "30s"\n{CLUSTER}')
    assert "ami" not in node.labels() and "register-with-taints" not in node.flags()


def test_an_image_that_was_baked_away_from_the_cloud_takes_the_clouds_identity(node, cloud):
    uuid = node.read(DMI)
    node.path(DMI).unlink()
    node.call("apply", "--set", "cloud.provider=none", config=CLUSTER)
    node.put(DMI, uuid)
    node.call("apply", config=CLUSTER)
    assert identity(node)[:2] == (cloud.node_name, cloud.provider_id)


def test_a_login_that_was_made_for_the_host_name_keeps_that_name(node):
    certificate = join(node, "node1")
    for _ in range(2):
        node.call("apply", config=cluster("a"))
        assert (identity(node)[0], node.read(CLIENT_CERT)) == ("node1", certificate)

    shutil.copy(node.path(KUBECONFIG), node.path("/etc/login"))
    for path in (CLIENT_CERT, STATE):
        node.path(path).unlink()
    node.call("apply", config='cluster.kubeconfig = "/etc/login"')
    assert identity(node)[0] == "node1"


def test_what_a_config_said_in_place_of_the_cloud_still_holds(node):
    own = f'kubelet.config.providerID = "mine://1"\n{CLUSTER}service-cidr = "fd00::/108"\n'
    node.call("apply", config=own)
    assert identity(node)[1:] == (None, None)
    assert json.loads(node.read(KUBELET_CONFIG))["providerID"] == "mine://1"


@pytest.mark.parametrize(
    ("scenario", "name", "lifecycle"),
    [
        ("azure-spot", "pool00000b", "spot"),
        ("azure-on-demand", "pool00000b", "on-demand"),
        ("gce-spot", "pool-x7k2", "spot"),
    ],
)
@on_gce
def test_the_simulator_shows_each_cloud_whatever_the_machine_is(node, cloud, scenario, name, lifecycle):
    node.boot(f'cloud.provider = "aws"\n{CLUSTER}', scenario=scenario)
    assert (identity(node)[0], node.labels()[LIFECYCLE], cloud.requests) == (name, lifecycle, [])
    assert identity(node)[1].startswith(scenario.partition("-")[0])


@pytest.mark.parametrize("provider", ["azure", "gce"])
def test_the_simulator_serves_other_programs(tmp_path, provider):
    (tmp_path / "user-data").write_text(mime((TOML_TYPE, "node.name = 'from-user-data'")))
    options = ("--listen", "127.0.0.1:0", "--user-data", tmp_path / "user-data")
    with spawn_nodestrap("simulate", f"{provider}-spot", *options) as simulator:
        line = simulator.wait_for("its address", lambda: simulator.output().partition("export ")[2].strip())
        chosen = ("--set", "cloud.provider=azure") if provider == "azure" else ()
        shown = nodestrap("config", "show", "--root", tmp_path, *chosen, env=BY_FIRMWARE | dict([line.split("=")]))
    assert "from-user-data" in shown.stdout


@on_azure
@pytest.mark.parametrize(
    ("fields", "name", "resource"),
    [
        ({"name": "Web-1", "vmScaleSetName": ""}, "web-1", "virtualMachines/Web-1"),
        ({"name": "web_1", "vmScaleSetName": ""}, "node1", "virtualMachines/web_1"),
        (
            {"name": "pool_1a2b3c4d", "vmScaleSetName": "", "virtualMachineScaleSet": {"id": f"{GROUP}/sets/pool"}},
            "pool00000b",
            "virtualMachines/pool_1a2b3c4d",
        ),
    ],
    ids=["plain", "no-node-name", "flexible-set"],
)
def test_azure_names_each_kind_of_vm_as_its_controller_manager_does(node, cloud, fields, name, resource):
    cloud.compute |= fields | {"resourceId": f"{GROUP}/{resource}", "priority": "", "zone": ""}
    node.call("apply", config=CLUSTER)
    assert identity(node)[:2] == (name, f"{GROUP_IN_PROVIDER_ID}/{resource}")
    assert (node.labels(), node.instance()["zone"]) == ({LIFECYCLE: "on-demand"}, "0")


@on_azure
def test_azure_tells_the_user_data_and_the_facts_in_one_request(node, cloud):
    cloud.set_user_data(gzip.compress(USER_DATA))
    node.call("apply")
    assert (len(cloud.requests), identity(node)[0]) == (1, cloud.node_name)


@on_azure
def test_azure_is_asked_again_while_it_is_not_ready_and_within_its_rate(node, cloud):
    without_address = {**cloud.document(), "network": {"interface": []}}
    without_priority = {**cloud.document(), "compute": cloud.compute | {"priority": None}}
    cloud.faults[DOCUMENT] = [
        Reply(410),
        Reply(404),
        Reply(429),
        Reply(200, without_address),
        Reply(200, without_priority),
    ]
    assert node.instance()["lifecycle"] == "spot"
    assert (len(cloud.requests), cloud.throttled) == (6, 0)


@on_azure
def test_azure_is_asked_at_boot_for_longer_than_one_deadline(node, cloud):
    cloud.faults[DOCUMENT] = [Reply(410)] * 8
    node.call("apply", "--boot", "--set", "cloud.timeout=1s", config=CLUSTER)
    assert identity(node)[0] == cloud.node_name


@on_azure
def test_azures_document_is_never_quoted(node, cloud):
    cloud.set_user_data(CLUSTER.encode())
    cloud.faults[DOCUMENT] = [Reply(200, json.dumps({"userData": cloud.compute["userData"]})[:-1])] * 100
    assert cloud.compute["userData"][:20] not in node.refusal(*IMPATIENT, status=1)


@on_gce
def test_gce_names_the_node_by_its_short_name_and_keeps_every_digit_of_its_id(node, cloud):
    node.put("/etc/hostname", f"web-x7k2.us-central1-a.c.{'long-' * 12}project.internal\n")
    cloud.keys |= {"instance/scheduling/preemptible": "FALSE", "project/project-id": "example.com:shop"}
    node.call("apply", config=CLUSTER)
    assert identity(node)[:2] == ("web-x7k2", "gce://example.com:shop/us-central1-a/web-x7k2")
    assert node.labels() == {LIFECYCLE: "on-demand"}
    assert (node.instance()["instance-id"], node.instance()["region"]) == ("12345678901234567891", "us-central1")


@on_gce
def test_gce_is_chosen_by_its_own_variable_and_reached_by_address(node, cloud):
    node.path(f"{DMI_DIRECTORY}/product_name").unlink()
    elsewhere = {"GCE_METADATA_HOST": "127.0.0.1:1338", "NODESTRAP_METADATA_ENDPOINT": "http://127.0.0.1:9"}
    assert node.instance(env=elsewhere)["name"] == cloud.node_name
    assert {request.headers["host"] for request in cloud.requests} == {"127.0.0.1:1338"}


@on_gce
def test_gce_user_data_may_be_base64(node, cloud):
    cloud.set_user_data(base64.encodebytes(gzip.compress(USER_DATA)))
    cloud.keys["instance/attributes/user-data-encoding"] = "base64"
    node.call("apply")
    assert identity(node)[0] == cloud.node_name


@on_gce
def test_gce_is_asked_again_after_a_stall_a_503_and_on_a_new_connection_after_a_403(node, cloud):
    cloud.faults |= {"/id": [Stall(600)], "/zone": [Reply(503)] * 2, "/name": [Reply(403)]}
    cloud.faults["/ip"] = [Reply(200, "", FLAVOR)]
    assert node.instance()["name"] == cloud.node_name
    refused, again, _ = cloud.asked("/name")
    assert refused.client_port != again.client_port
    cloud.faults["/name"] = [Reply(403)] * 2
    assert "[metadata-disabled]" in node.refusal(config=CLUSTER, status=1)


@on_gce
def test_gce_spot_nodes_stop_their_pods_before_the_power_goes(node):
    assert "cuts the power" not in node.call("apply", config=CLUSTER).stderr
    settings = json.loads(node.read(KUBELET_CONFIG))
    assert (settings["shutdownGracePeriod"], settings["shutdownGracePeriodCriticalPods"]) == ("25s", "10s")
    assert "InhibitDelayMaxSec=25" in node.read("/etc/systemd/logind.conf.d/zz-nodestrap.conf")
    for period, warning in (("2m30s", "cuts the power 30s into a shutdown"), ("0s", "has no shutdownGracePeriod")):
        assert warning in node.call("plan", config=f'kubelet.config.shutdownGracePeriod = "{period}"\n{CLUSTER}').stderr


@on_gce
def test_gce_labels_for_preemptible_vms_are_a_choice(node):
    older = {"cloud.google.com/gke-preemptible": "true", "cloud.google.com/gke-provisioning": "preemptible"}
    lines = "".join(f'"{key}" = "{value}"\n' for key, value in older.items())
    node.call("apply", config=f"{CLUSTER}[node.spot.labels]\n{lines}")
    assert node.labels().items() >= {**older, "cloud.google.com/gke-spot": "true"}.items()


def test_one_config_installs_the_credential_providers_of_all_three_clouds(tmp_path, mirror):
    node = BareNode(tmp_path, mirror)
    node.choose("acr-credential-provider", "1.34.2")
    node.choose("gcp-credential-provider", "35.0.0")
    node.call("apply")
    ecr, acr, gcp = json.loads(node.read("/etc/kubernetes/image-credential-providers.json"))["providers"]
    assert all(node.program(f"{PROGRAMS}/{provider['name']}") for provider in (ecr, acr, gcp))
    assert (acr["args"], acr["defaultCacheDuration"]) == (["/etc/kubernetes/azure.json"], "10m")
    assert {"*.azurecr.io", "*.azurecr.cn", "*.*.geo.azurecr.us"} < set(acr["matchImages"])
    assert (gcp["args"], gcp["defaultCacheDuration"]) == (["get-credentials"], "1m")
    assert set(gcp["matchImages"]) == {"gcr.io", "*.gcr.io", "*.pkg.dev", "container.cloud.google.com"}

    del node.tables["gcp-credential-provider"]
    assert "one directory" in node.refusal(more='kubelet.gcp-credential-provider = "/usr/bin/gcp"', status=2)
