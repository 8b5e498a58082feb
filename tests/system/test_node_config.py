"""EKS's NodeConfig as a config source. Whole trees are in tests/cases/eks-*."""

import base64
import gzip
import json
import tomllib

import pytest
import yaml
from bootstrap import CASES, EKS_CLUSTER, EKS_TYPE, HEAD, TOML_TYPE, Node, eks, mime, node_config

SPOT = ["--simulate", "spot"]
WHOLE = yaml.safe_dump(json.loads(eks(kubelet={"config": {"maxPods": 7}})))
RUNTIME = "io.containerd.cri.v1.runtime"


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


def packed(text):
    return gzip.compress(text.encode())


def encoded(data):
    return base64.encodebytes(data if isinstance(data, bytes) else data.encode()).decode()


def parts(*specs):
    return mime(*((EKS_TYPE, node_config(**spec)) for spec in specs))


MESSAGE = mime(("text/x-shellscript", "#!/bin/sh\n"), (EKS_TYPE, WHOLE))
WRAPPINGS = {
    "YAML": WHOLE,
    "JSON": json.dumps(yaml.safe_load(WHOLE), indent="\t"),
    "empty documents": f"---\n# nothing\n---\n{WHOLE}---\n...\n",
    "gzip": packed(WHOLE),
    "base64": encoded(WHOLE),
    "base64 of gzip": encoded(packed(WHOLE)),
    "MIME": MESSAGE,
    "MIME with CRLF": MESSAGE.replace("\n", "\r\n"),
    "MIME without a version": MESSAGE.partition("\n")[2],
    "MIME without its last boundary": MESSAGE.removesuffix("--//--\n"),
    "MIME in base64 of gzip": encoded(packed(MESSAGE)),
    "part in base64": mime((f"{EKS_TYPE}\nContent-Transfer-Encoding: base64", encoded(WHOLE))),
    "part in undeclared base64 of gzip": mime((EKS_TYPE, encoded(packed(WHOLE)))),
    "part in quoted-printable": mime(
        (f"{EKS_TYPE}\nContent-Transfer-Encoding: quoted-printable", WHOLE.replace("=", "=3D"))
    ),
    "part of raw gzip": mime((EKS_TYPE, "BODY")).encode().replace(b"BODY", packed(WHOLE)),
    "gzip part": mime(("application/x-gzip\nContent-Transfer-Encoding: base64", encoded(packed(WHOLE)))),
    "type with a parameter": mime((f'{EKS_TYPE.upper()}; charset="us-ascii"', WHOLE)),
    "empty part": mime((EKS_TYPE, ""), (EKS_TYPE, "---\n"), (EKS_TYPE, WHOLE)),
    "nested": mime(('multipart/mixed; boundary="//"', MESSAGE.partition("\n\n")[2]), boundary="outer"),
    "archive": "#cloud-config-archive\n" + yaml.safe_dump([{"type": EKS_TYPE, "content": WHOLE}]),
}


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_user_data_is_read_in_every_wrapping(node, imds, wrapping):
    imds.user_data = WRAPPINGS[wrapping]
    config = node.ask("config", "show")["config"]
    assert (config["cluster"]["eks-name"], config["kubelet"]) == ("demo", {"config": {"maxPods": 7}})


def test_only_flags_append_and_empty_fields_do_not_override(node):
    first = {
        "cluster": EKS_CLUSTER,
        "kubelet": {"flags": ["--v=1"], "config": {"clusterDNS": ["10.0.0.1"], "maxPods": 9, "failSwapOn": True}},
        "containerd": {"config": "imports = ['a']\n[debug]\nlevel = 'info'"},
        "instance": {
            "network": {"nameservers": ["10.0.0.1"], "domains": ["a.test"]},
            "localStorage": {"strategy": "RAID10", "disabledMounts": ["Containerd"]},
            "environment": {"default": {"A": "1", "B": "1"}},
        },
    }
    second = {
        "cluster": {"name": "", "cidr": "172.20.0.0/16"},
        "kubelet": {"flags": ["--v=2"], "config": {"clusterDNS": [], "maxPods": 0, "failSwapOn": False}},
        "containerd": {"config": "imports = ['b']\n[debug]\nformat = 'json'"},
        "instance": {
            "network": {"nameservers": ["10.0.0.2"], "domains": []},
            "localStorage": {"strategy": "", "mountPath": "/mnt/b", "disabledMounts": ["PodLogs", "SOCI"]},
            "environment": {"default": {"B": "2"}},
        },
    }
    for source in (parts(first, second), f"{node_config(**first)}\n---\n{node_config(**second)}"):
        config = node.ask("config", "show", config=source)["config"]
        cluster = config.pop("cluster")
        assert (cluster["eks-name"], cluster["service-cidr"]) == ("demo", "172.20.0.0/16")
        assert config == {
            "kubelet": {"args": ["--v=1", "--v=2"], "config": second["kubelet"]["config"]},
            "containerd": {"config": {"imports": ["b"], "debug": {"level": "info", "format": "json"}}},
            "dns": {"nameservers": ["10.0.0.2"], "domains": ["a.test"]},
            "storage": {"strategy": "raid10", "mount-path": "/mnt/b", "disabled-mounts": ["pod-logs"]},
            "environment": {"default": {"A": "1", "B": "2"}},
        }


def test_a_later_part_can_switch_a_gate_off(node):
    gates = [{"featureGates": {"InstanceIdNodeName": on, "FastImagePull": on}} for on in (True, False)]
    assert "name" not in node.ask("config", "show", config=parts(*gates))["config"].get("node", {})


def test_null_removes_a_default_and_the_migration_says_that_toml_cannot(node):
    config = eks(kubelet={"config": {"evictionHard": {"nodefs.available": None}}})
    node.boot(config)
    assert node.kubelet_config()["evictionHard"] == {"memory.available": "100Mi", "nodefs.inodesFree": "5%"}
    assert "nodefs.available" in node.call("config", "show", config=config).stderr


def test_it_layers_between_our_files_and_nodeadm_s_directory(node, imds):
    node.put("/etc/nodestrap/config.toml", "kubelet.args = ['--v=1']")
    imds.user_data = mime((EKS_TYPE, eks(kubelet={"flags": ["--v=2"]})), (TOML_TYPE, "kubelet.args = ['--v=3']"))
    for name, level in [("b.json", 5), ("a.yaml", 4), ("c.txt", 6)]:
        node.put(f"/etc/eks/nodeadm.d/{name}", node_config(kubelet={"flags": [f"--v={level}"]}))
    assert node.ask("config", "show")["config"]["kubelet"]["args"] == [f"--v={level}" for level in range(1, 6)]


def test_an_unknown_field_is_a_warning_with_the_nearest_name(node):
    config = eks(kubelet={"flag": ["--v=9"]}, featureGates={"InstanceIdNodeName": True, "FastImagePul": True})
    warnings = node.boot(config).stderr
    assert "unknown field spec.kubelet.flag is ignored; the nearest known one is flags" in warnings
    assert "spec.featureGates.FastImagePul is ignored; the nearest known one is FastImagePull" in warnings
    assert "v" not in node.flags()


def without(field):
    return eks(cluster={name: value for name, value in EKS_CLUSTER.items() if name != field})


def expression(text):
    return eks(kubelet={"maxPodsExpression": text})


REFUSED = {
    "Outposts": (eks(cluster=EKS_CLUSTER | {"enableOutpost": True}), "spec.cluster.enableOutpost is not supported"),
    "SOCI": (eks(featureGates={"FastImagePull": True}), "spec.featureGates.FastImagePull is not supported"),
    "no name": (without("name"), "spec.cluster.name"),
    "no endpoint": (without("apiServerEndpoint"), "apiServerEndpoint"),
    "no CA": (without("certificateAuthority"), "certificateAuthority"),
    "no range": (without("cidr"), "cidr"),
    "other version": (eks().replace("v1alpha1", "v2"), "node.eks.aws/v1alpha1"),
    "other document": (f"{WHOLE}---\nkind: Pod\n", "document 2"),
    "broken part": (mime((EKS_TYPE, WHOLE), (EKS_TYPE, f"{HEAD}spec: [")), "(part 2): not valid YAML"),
    "repeated key": (f"{HEAD}spec: {{}}\nspec: {{}}\n", "line 4"),
    "flags as text": (eks(kubelet={"flags": "--v=2"}), "spec.kubelet.flags: expected a list"),
    "removed flag": (eks(kubelet={"flags": ["--container-runtime=remote"]}), "removed in kubelet 1.27"),
    "strategy": (eks(instance={"localStorage": {"strategy": "RAID5"}}), "strategy"),
    "containerd's TOML": (eks(containerd={"config": "\n[a"}), "spec.containerd.config: line 2"),
    "expression's syntax": (expression("max_pods +"), "not valid CEL"),
    "expression's variable": (expression("enis * 2"), "default_enis"),
    "expression below one": (expression("max_pods - 29"), "positive"),
    "expression past 32 bits": (expression("2147483648"), "32 bits"),
    "division by zero": (expression("1 / 0"), "zero"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_honoured_is_refused_by_name(node, name):
    config, cause = REFUSED[name]
    assert cause in node.refusal(*SPOT, config=config)


@pytest.mark.parametrize(
    ("instance_type", "cpus", "kubelet", "figures"),
    [
        ("m5.large", 2, {}, (29, "574Mi", "70m")),
        ("t3.medium", 2, {}, (17, "442Mi", "70m")),
        ("m5.4xlarge", 16, {}, (234, "2829Mi", "110m")),
        ("p5.48xlarge", 192, {}, (100, "1355Mi", "550m")),
        ("m5.large", 2, {"config": {"maxPods": 110}}, (110, "574Mi", "70m")),
        ("m5.4xlarge", 16, {"maxPodsExpression": "max_pods < 110 ? max_pods : 110"}, (110, "1465Mi", "110m")),
    ],
)
def test_pods_and_reservations_follow_nodeadm_s_formulas(node, imds, instance_type, cpus, kubelet, figures):
    imds.items["instance-type"], imds.user_data = instance_type, eks(kubelet=kubelet)
    node.put("/sys/devices/system/cpu/online", f"0-{cpus - 1}\n")
    node.call("apply")
    config = node.kubelet_config()
    assert (config["maxPods"], config["kubeReserved"]["memory"], config["kubeReserved"]["cpu"]) == figures


def test_versions_come_from_the_image_s_files_and_choose_the_defaults(node):
    node.put("/etc/eks/kubelet-version.txt", "Kubernetes v1.26.15-eks-1552ad0\n")
    node.put("/etc/eks/containerd-version.txt", "containerd github.com/containerd/containerd 1.7.27 05044ec\n")
    node.boot(eks())
    config, provider = node.kubelet_config(), json.loads(node.read("/etc/eks/image-credential-provider/config.json"))
    assert (config["kubeAPIQPS"], config["featureGates"]["KubeletCredentialProviders"]) == (10, True)
    assert (node.flags()["container-runtime"], provider["apiVersion"]) == ("remote", "kubelet.config.k8s.io/v1alpha1")
    assert node.containerd_config()["version"] == 2


def test_shutdown_by_priority_replaces_the_default_periods(node):
    """kubelet exits when both are set."""
    steps = [{"priority": 0, "shutdownGracePeriodSeconds": 45}]
    node.boot(eks(kubelet={"config": {"shutdownGracePeriodByPodPriority": steps}}))
    assert [field for field in node.kubelet_config() if "shutdown" in field] == ["shutdownGracePeriodByPodPriority"]


def test_a_number_with_a_leading_zero_is_octal_as_for_nodeadm(node):
    config = f"{HEAD}spec:\n  containerd:\n    baseRuntimeSpec:\n      process: {{user: {{umask: 022}}}}\n"
    assert "umask = 18 " in node.call("config", "show", config=config).stdout


def test_a_toml_user_gets_the_nvidia_runtime_the_base_spec_and_ecr(node):
    node.put("/usr/bin/nvidia-container-runtime", "", 0o755)
    node.boot("""kubelet.ecr-credential-provider = '/opt/bin/ecr-credential-provider'
        containerd = { nvidia = true, base-runtime-spec.process.noNewPrivileges = false }""")
    runtimes = node.containerd_config()["plugins"][RUNTIME]["containerd"]
    spec = json.loads(node.read(runtimes["runtimes"][runtimes["default_runtime_name"]]["base_runtime_spec"]))
    assert (runtimes["default_runtime_name"], spec["process"]["noNewPrivileges"]) == ("nvidia", False)
    assert node.flags()["image-credential-provider-bin-dir"] == "/opt/bin"


def test_storage_fields_arrive_in_the_migrated_toml(node):
    shown = node.call("config", "show", "--config", CASES / "eks-every-field/user-data").stdout
    storage = {"strategy": "raid0", "mount-path": "/mnt/fast", "disabled-mounts": ["pod-logs"]}
    assert tomllib.loads(shown)["storage"] == storage


@pytest.mark.parametrize("unit", ["nodeadm-config.service", "nodeadm-run.service"])
def test_nothing_is_done_while_nodeadm_is_enabled(node, unit):
    node.put(f"/etc/systemd/system/{unit}", "[Service]\nExecStart=/usr/bin/nodeadm init\n")
    link = node.path(f"/etc/systemd/system/multi-user.target.wants/{unit}")
    link.parent.mkdir()
    link.symlink_to(f"/etc/systemd/system/{unit}")
    message = node.refusal(*SPOT, config=eks(), status=1)
    assert f"{unit} is enabled" in message and "systemctl disable" in message
    link.unlink()
    node.boot(eks())
