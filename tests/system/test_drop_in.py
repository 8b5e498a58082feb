"""What kubelet really receives from systemd. A stand-in for kubelet and its wrapper records it."""

import io
import json
import random
import tarfile

import pytest
from bootstrap import CASES, eks

from testbed import Container, wait_for

STAND_IN = """#!/bin/bash
[[ $1 == --version ]] && exec echo Kubernetes v1.34.3
printf '%s\\0' "$0" "$@" >/share/arguments
cat /proc/$$/environ >/share/environment
echo "$INVOCATION_ID" >/share/started
exec sleep infinity
"""
CONTAINERD = "#!/bin/sh\n[ $# = 1 ] && exec echo containerd v2.1.4\nexec sleep infinity\n"
WRAPPER = "/usr/lib/coreos/kubelet-wrapper"
DROP_INS = "/etc/systemd/system/kubelet.service.d"
WRAPPED = (CASES / "wrapper-1.9-spot/config.toml").read_text()
IMAGE = {
    "KUBELET_IMAGE_URL": "docker://gcr.io/google-containers/hyperkube-amd64",
    "KUBELET_IMAGE_TAG": "v1.9.8",
    "RKT_GLOBAL_ARGS": "--insecure-options=image",
}
LABELS = "--node-labels=node.kubernetes.io/lifecycle=spot"
OLD_LABELS = "--node-labels=node-role.kubernetes.io/spot-worker=true,node.kubernetes.io/lifecycle=spot"
KUBEADM_ARGS = [
    "--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf",
    "--kubeconfig=/etc/kubernetes/kubelet.conf",
    "--config=/var/lib/kubelet/config.yaml",
]


@pytest.fixture(scope="module")
def booted():
    with Container() as container:
        for path in ("/usr/bin/kubelet", WRAPPER):
            container.put(path, STAND_IN, 0o755)
        container.put("/usr/bin/containerd", CONTAINERD, 0o755)
        container.run("test ! -w /proc/sys/kernel/panic")  # the kernel is the host's, and `apply` sets sysctls
        yield container


@pytest.fixture
def machine(booted, imds):
    yield booted
    booted.run(
        "nodestrap reset; systemctl stop kubelet containerd || true"
        "; rm -rf /{etc,usr/lib}/systemd/system/{kubelet,containerd}.service* /etc/default/kubelet"
        " /var/lib/kubelet /etc/{kubernetes,eks} /share/*; systemctl daemon-reload"
    )


def furnish(machine, case):
    """Copy in the files that a golden case starts from."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        tar.add(f"{CASES / case}/root/.", ".")
    machine.run("tar -x -C / --no-overwrite-dir --no-same-owner; systemctl daemon-reload", input=buffer.getvalue())


def apply(machine, config, *args):
    return machine.run(f"nodestrap apply --config - {' '.join(args or ['--wait none'])}", input=config)


def received(machine):
    """The program with its arguments, and the environment, of the kubelet that runs now."""
    invocation = machine.show("kubelet", "InvocationID")
    wait_for("kubelet to start", lambda: (machine.share / "started").read_text().strip() == invocation, 60)
    arguments, variables = (
        (machine.share / name).read_bytes().decode().split("\0")[:-1] for name in ("arguments", "environment")
    )
    return arguments, dict(variable.split("=", 1) for variable in variables)


def test_the_wrapper_gets_its_image_and_keeps_what_the_user_set(machine):
    furnish(machine, "wrapper-1.9-spot")
    apply(machine, WRAPPED)
    arguments, environment = received(machine)
    assert environment.items() >= IMAGE.items()
    assert environment["RKT_RUN_ARGS"] == "--uuid-file-save=/var/cache/kubelet-pod.uuid"
    unit_s = ["--allow-privileged", "--kubeconfig=/etc/kubernetes/kubeconfig"]
    site_s = ["--node-labels=site=a", "--register-with-taints=site=a:NoSchedule"]
    assert arguments == [WRAPPER, *unit_s, *site_s, OLD_LABELS]

    pid = machine.show("kubelet", "MainPID")
    assert apply(machine, WRAPPED).stdout.startswith("No changes")
    assert machine.show("kubelet", "MainPID") == pid


def test_the_wrapper_gets_the_same_beside_kubeadm_s_drop_in(machine):
    furnish(machine, "kubeadm-1.34-spot")
    machine.put(f"{DROP_INS}/15-site.conf", '[Service]\nEnvironment="SITE=a b" KUBELET_CONFIG_ARGS=\n')
    apply(machine, f"{WRAPPED}\n[node]\ntaints = ['ours:NoExecute']")
    arguments, environment = received(machine)
    assert environment.items() >= (IMAGE | {"SITE": "a b", "KUBELET_EXTRA_ARGS": ""}).items()
    taints = "--register-with-taints=joined=yes:NoSchedule"
    assert arguments == [WRAPPER, *KUBEADM_ARGS[:2], taints, OLD_LABELS, f"{taints},ours:NoExecute"]


def test_a_specifier_in_the_user_s_run_arguments_still_expands(machine):
    furnish(machine, "wrapper-1.9-spot")
    machine.put(f"{DROP_INS}/15-site.conf", "[Service]\nEnvironment=RKT_RUN_ARGS=--uuid-file-save=/run/%N.uuid\n")
    apply(machine, WRAPPED)
    assert received(machine)[1]["RKT_RUN_ARGS"] == "--uuid-file-save=/run/kubelet.uuid"


def test_a_kubelet_that_awaits_kubeadm_join_is_prepared_and_then_gets_our_arguments(machine):
    furnish(machine, "kubeadm-1.34-spot")
    machine.run("rm -r /var/lib/kubelet /etc/kubernetes /usr/lib/systemd/system/containerd.service")
    result = apply(machine, "kubelet.args = ['--v=2']", "--wait ready --output json")
    assert (json.loads(result.stdout)["finding"]["code"], "kubeadm join" in result.stderr) == ("awaiting-join", True)

    furnish(machine, "kubeadm-1.34-spot")  # what `kubeadm join` writes
    machine.run("systemctl restart kubelet")
    joined = "--register-with-taints=joined=yes:NoSchedule"
    assert received(machine)[0] == ["/usr/bin/kubelet", *KUBEADM_ARGS, joined, LABELS, "--v=2"]


def test_with_no_unit_one_is_written_that_is_closed_to_strangers_and_starts_at_boot(machine):
    apply(machine, "kubelet.args = ['--kubeconfig=/etc/k']")
    no_strangers = ["--anonymous-auth=false", "--read-only-port=0"]
    webhooks = ["--authentication-token-webhook=true", "--authorization-mode=Webhook"]
    assert received(machine)[0] == ["/usr/bin/kubelet", *no_strangers, *webhooks, LABELS, "--kubeconfig=/etc/k"]
    assert "kubelet.service" in machine.show("multi-user.target", "Wants").split()


def test_the_stock_eks_unit_starts_with_a_node_config_s_arguments(machine):
    furnish(machine, "eks-karpenter")
    for program in ("/sbin/iptables", "/etc/eks/image-credential-provider/ecr-credential-provider"):
        machine.put(program, "#!/bin/sh\n", 0o755)
    environment = {"default": {"SITE": "a 5% b"}, "kubelet": {"GOGC": "50"}}
    config = eks(kubelet={"flags": ['--v=3 --node-labels="a=b,c=d"']}, instance={"environment": environment})
    apply(machine, config)
    arguments, environment = received(machine)
    assert arguments[:2] == ["/usr/bin/kubelet", "--cloud-provider=external"]
    assert arguments[-3:] == [LABELS, "--v=3", "--node-labels=a=b,c=d"]
    assert (environment["SITE"], environment["GOGC"]) == ("a 5% b", "50")
    assert machine.show("kubelet", "Slice") == "runtime.slice"


def test_unreachable_systemd_exits_1_and_changes_nothing(machine):
    hidden = "unshare --mount sh -ec 'mount -t tmpfs none /run; nodestrap apply --config -'"
    assert "systemd-unreachable" in machine.run(hidden, input="node.labels.a = 'b'", status=1).stderr
    machine.run(f"test ! -e {DROP_INS}")


PIECES = [
    *" \t\n\r\"'\\$%;#`{}=-@:!+*~&|<>a0é\u00a0\u2028\ufeff😀\x01\x1b\x7f\x85",
    *["$HOME", "${PATH}", "$$", "%n", "%%", "%20", "\\n", "\\x41", "\\\n", " ; ", "\r\n", "\n#", "\n[Unit]\n"],
]


def quoted(text):
    return '"' + "".join(f"\\U{ord(character):08x}" for character in text) + '"'


@pytest.mark.parametrize(("seed", "prefix"), [(1, ""), (2, "-"), (3, ":")])
def test_any_text_reaches_kubelet_byte_for_byte(machine, seed, prefix):
    """After `:` systemd expands no variables. A variable with a secret's name travels in an environment file."""
    generator = random.Random(seed)
    texts = ["", *PIECES, *("".join(generator.choices(PIECES, k=generator.randint(2, 12))) for _ in range(250))]
    pairs = [["--vmodule", text] for text in texts if not text.startswith("--")]
    arguments = [f"--vmodule={text}" for text in texts] + sum(pairs, [])
    environment = {f"V{n}{ending}": text for n, text in enumerate(texts) for ending in ("", "_TOKEN")}
    lines = [f"args = [{', '.join(map(quoted, arguments))}]"]
    lines += [f"environment.{name} = {quoted(text)}" for name, text in environment.items()]
    machine.put("/etc/systemd/system/kubelet.service", f"[Service]\nExecStart={prefix}/usr/bin/kubelet\n")
    warnings = apply(machine, "\n".join(["[kubelet]", *lines])).stderr
    got_arguments, got_environment = received(machine)
    assert got_arguments == ["/usr/bin/kubelet", LABELS, *arguments]
    assert {name: got_environment.get(name) for name in environment} == environment
    assert "warning" not in warnings
