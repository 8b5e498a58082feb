"""Config, user data and metadata past a limit are refused by name, in bounded memory and processor time."""

import base64
import functools
import gzip

import pytest
from bootstrap import EKS_TYPE, HEAD, TOML_TYPE, Node, eks, mime

from testbed import BINARY, run

MIB = 1 << 20
CAP = ["prlimit", f"--data={400 * MIB}", "--cpu=30", "--core=0"]  # roomy, as the debug build must fit too


def capped(node, *args, status=2):
    before = node.snapshot()
    message = run(*CAP, BINARY, "apply", "--root", node.root, *args, cwd=node.dir, status=status).stderr
    assert len(message) < 2000 and (status == 0 or node.snapshot() == before)
    return message


def repeat(wrap, times, start):
    return functools.reduce(lambda inner, n: wrap(inner, n), range(times), start)


def gzip_bomb():
    return gzip.compress(b" " * MIB) * 900  # members of one stream: 900 MiB in under 1 MiB


def alias_bomb(leaf):
    levels = "".join(f"  a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
    return f"{HEAD}metadata:\n  a0: &a0 {leaf}\n{levels}"


def expression(text):
    return eks(kubelet={"maxPodsExpression": text})


def nested_parts(times):
    return repeat(lambda inner, n: mime((EKS_TYPE, inner), boundary=f"b{n}-"), times, eks())


HOSTILE = {
    "size": (lambda: "#" * (4 * MIB + 1), "4 MiB"),
    "gzip bomb": (gzip_bomb, "4 MiB"),
    "gzip in gzip": (lambda: gzip.compress(gzip_bomb()), "4 MiB"),
    "many small bombs": (
        lambda: mime(*[(TOML_TYPE, base64.b64encode(gzip.compress(b"#" * 3 * MIB)).decode())] * 300),
        "4 MiB",
    ),
    "wrappings": (lambda: repeat(lambda inner, _: gzip.compress(inner), 50, b"#"), "12 layers"),
    "messages in parts": (lambda: nested_parts(40), "12 layers"),
    "multiparts": (lambda: "".join(f"Content-Type: multipart/a; boundary={n}x\n\n--{n}x\n" for n in range(9999)), "64"),
    "parts": (lambda: mime(*[(EKS_TYPE, "#")] * 80_000), "limit"),
    "TOML lists": (lambda: "kubelet.config.a = " + "[" * 40_000, "64 levels"),
    "TOML tables": (lambda: "kubelet.config.a = " + "{a=" * 100_000, "64 levels"),
    "TOML dotted key": (lambda: "kubelet.config." + "a." * 100_000 + "a = 1", "64 levels"),
    "TOML values": (lambda: "kubelet.config.a = [" + "1," * 1_500_000 + "]", "limit"),
    "TOML long key": (lambda: f"[kubelet.config.{'k' * MIB}]\n" + "".join(f"a{n}=1\n" for n in range(999)), "limit"),
    "TOML in a NodeConfig": (lambda: eks(containerd={"config": "a = " + "[" * MIB}), "recursion"),
    "YAML flow": (lambda: f"{HEAD}spec: " + "[" * MIB, "64 levels"),
    "YAML block": (lambda: f"{HEAD}spec:\n" + "- " * 100_000 + "a", "64 levels"),
    "YAML aliases": (lambda: alias_bomb("a"), "250000 values"),
    "YAML aliases of a long text": (lambda: alias_bomb("a" * MIB), "limit"),
    "YAML long key": (lambda: f"{HEAD}spec:\n kubelet:\n  config:\n   ? {'k' * MIB}\n   : [{'1,' * 999}]", "limit"),
    "YAML documents": (lambda: f"{HEAD}---\n" * 60_000, "limit"),
    "long expression": (lambda: expression("1 + " * 100_000 + "1"), "500 characters"),
    "deep expression": (lambda: expression("(" * 200 + "1" + ")" * 200), "limit"),
    "looping expression": (
        lambda: expression(repeat(lambda inner, n: f"[1,1,1,1,1,1,1,1,1].all(v{n},{inner})", 11, "true") + " ? 1 : 2"),
        "limit",
    ),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_config_past_a_limit_exits_2_and_names_it(tmp_path, name):
    (make, limit), node = HOSTILE[name], Node(tmp_path)
    data = make()
    (tmp_path / "config").write_bytes(data if isinstance(data, bytes) else data.encode())
    assert limit in capped(node, "--simulate", "spot", "--config", "config")


@pytest.mark.parametrize(("option", "limit"), [("--config", "4 MiB"), ("--facts", "32 MiB")])
def test_an_endless_file_is_cut_off(tmp_path, option, limit):
    assert limit in capped(Node(tmp_path), option, "/dev/zero")


def test_a_bomb_in_user_data_is_refused(tmp_path, imds):
    imds.user_data = gzip.compress(gzip_bomb())
    assert "4 MiB" in capped(Node(tmp_path))


@pytest.mark.parametrize("path", ["api/token", "instance-id", "user-data"])
def test_an_oversized_metadata_reply_exits_1_and_names_the_limit(tmp_path, imds, path):
    imds.fail(path, raw=b"HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n" + b"a" * 2 * MIB, hang=True)
    assert "1 MiB" in capped(Node(tmp_path), "--set", "cloud.timeout=3s", status=1)


def test_a_config_far_larger_than_any_real_one_is_accepted(tmp_path):
    labels = "".join(f"label-{n} = 'a'\n" for n in range(2000))
    (tmp_path / "config").write_text(f"#{'a' * 3 * MIB}\n[node.labels]\n{labels}")
    node = Node(tmp_path)
    capped(node, "--simulate", "spot", "--config", "config", status=0)
    assert len(node.labels()) == 2001
