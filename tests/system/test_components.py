"""Components below a `--root`: installing, keeping, pruning and removing them."""

import os
import re
import shutil
import subprocess
import tomllib

import pytest
from bare_node import CONTAINERD_DROP_IN, PLUGINS, PROGRAMS, STORE, TASKS, VERSIONS, BareNode
from scratch_node import CONTAINERD_CONFIG, DROP_IN, STATE

from testbed import BINARY, REPOSITORY, Mirror, run
from testbed.paths import TESTBED
from testbed.publishers import real_for_host, stand_ins

KUBELET = f"{PROGRAMS}/kubelet"


@pytest.fixture
def node(tmp_path, mirror):
    return BareNode(tmp_path, mirror)


def test_plan_downloads_nothing_and_apply_installs_each_component(node, mirror):
    before = node.snapshot()
    plan = node.ask("plan")
    assert (mirror.requests, node.snapshot()) == ([], before)
    assert {each["name"]: each["to"] for each in plan["components"]} == VERSIONS
    assert plan["components"][0]["download"] == "https://dl.k8s.io/release/v1.34.3/bin/linux/amd64/kubelet"
    assert plan["findings"] == []

    node.call("apply")
    assert len(mirror.requests) == len(VERSIONS)
    assert sorted(os.listdir(node.path(PLUGINS))) == ["bridge", "loopback", "portmap"]
    assert sorted(os.listdir(node.path(PROGRAMS))) == [
        *("containerd", "containerd-shim-runc-v2", "crictl", "ctr", "ecr-credential-provider", "kubelet", "runc")
    ]
    assert "v1.34.3" in node.program(KUBELET)
    assert f"ExecStart={KUBELET} " in node.read(DROP_IN)
    assert f"--image-credential-provider-bin-dir={PROGRAMS}" in node.read(DROP_IN)
    assert "KillMode=process" in node.read("/etc/systemd/system/containerd.service")
    assert f"ExecStart={node.resolved(f'{PROGRAMS}/containerd')}\n" in node.read(CONTAINERD_DROP_IN)
    assert node.ask("history")["generations"][0]["versions"].items() >= VERSIONS.items()
    node.call("plan", "--check")


def test_the_real_programs_stay_out_of_the_state_and_a_second_apply_does_not_read_them(tmp_path, mirror):
    node = BareNode(tmp_path, mirror, [])
    for component, version in {"containerd": "1.6.20", "runc": "1.1.5", "kubelet": "1.34.3"}.items():
        node.choose(component, version, real_for_host(component, version))
    node.call("apply")
    assert node.path(STATE).stat().st_size < 64 * 1024
    for link in node.path(PROGRAMS).iterdir():
        assert node.path(os.readlink(link)).is_file()

    mirror.requests.clear()
    result, log = node.traced(["-f", "-e", "trace=read,pread64,mmap,execve"], "apply", config=node.config())
    assert result.returncode == 0 and result.stdout.startswith("No changes")
    assert mirror.requests == []
    # strace shows the path behind each descriptor in angle brackets, and that of each program that is started.
    touched = set(re.findall(rf'(?:<|execve\(")[^>"]*{STORE}/[^/]+/([^>"]+)', log))
    assert touched == {".contents.json"}


def test_a_rollback_needs_no_mirror(node, mirror):
    node.call("apply")
    node.choose("kubelet", "1.34.4")
    node.choose("cni-plugins", "1.9.0", {"bridge": b"#!/bin/sh\n", "tap": b"#!/bin/sh\n"})
    plan = node.call("plan").stdout
    assert "switch kubelet from 1.34.3 to 1.34.4, with a download of https://dl.k8s.io" in plan
    assert "fetched only from components.mirrors" in plan
    node.call("apply")
    assert sorted(os.listdir(node.path(PLUGINS))) == ["bridge", "tap"]

    mirror.stop()
    node.call("rollback")
    assert "v1.34.3" in node.program(KUBELET)
    assert sorted(os.listdir(node.path(PLUGINS))) == ["bridge", "loopback", "portmap"]
    node.call("apply")
    assert "v1.34.4" in node.program(KUBELET)


def test_only_the_current_and_the_previous_version_stay(tmp_path, mirror):
    node = BareNode(tmp_path, mirror, ["kubelet"])
    for patch in range(4):
        node.choose("kubelet", f"1.34.{patch}")
        said = node.call("apply").stderr
    assert "removed kubelet 1.34.1 from the store" in said
    for team in "ab":
        node.call("apply", more=f'node.labels.team = "{team}"')
    assert node.stored() == ["kubelet-1.34.2", "kubelet-1.34.3"]
    kept = {each["version"]: each["kept-for"] for each in node.ask("components", "list")["components"]}
    assert kept == {"1.34.2": ["rollback"], "1.34.3": ["current"]}

    before = node.snapshot()
    error = node.call("rollback", 1, status=1).stderr
    assert "generation 1 needs kubelet 1.34.0" in error and "[component-missing]" in error
    assert node.snapshot() == before


@pytest.mark.parametrize("state", ["/run/containerd", "/run/elsewhere"])
def test_a_version_stays_while_any_container_names_its_shim(tmp_path, mirror, state):
    node = BareNode(tmp_path, mirror, ["containerd"])
    more = f'kubelet.version = "1.34.3"\ncontainerd.config.state = "{state}"'
    for patch in range(5):
        node.choose("containerd", f"2.1.{patch}")
        node.call("apply", more=more)
        if patch == 1:
            node.start_container("restarted")
            node.path("/run/containerd").rename(node.path(state))
    assert node.stored() == ["containerd-2.1.1", "containerd-2.1.3", "containerd-2.1.4"]
    assert "a running container's shim" in node.call("components", "list", more=more).stdout

    shutil.rmtree(node.path(state))
    node.call("apply", more=more)
    assert node.stored() == ["containerd-2.1.3", "containerd-2.1.4"]


def test_a_program_that_is_running_is_never_written_to(tmp_path, mirror):
    node = BareNode(tmp_path, mirror, ["kubelet"])
    busybox = (TESTBED / "guest/root/bin/busybox").read_bytes()
    node.choose("cni-plugins", "1.7.0", {"sleep": busybox})
    node.call("apply")
    old = node.path(node.resolved(f"{PLUGINS}/sleep"))
    with subprocess.Popen([old, "60"]) as running:
        node.choose("cni-plugins", "1.8.0", {"sleep": busybox + b"new"})
        node.call("apply")
        assert running.poll() is None
        running.kill()
    assert old.read_bytes() == busybox
    assert node.path(node.resolved(f"{PLUGINS}/sleep")).read_bytes().endswith(b"new")


@pytest.mark.parametrize("place", ["/var/lib/kubelet/pods/p/volumes/host", "{build}", "{build}/inner"])
def test_reset_never_descends_into_a_mount(node, tmp_path, place):
    node.call("apply")
    share = tmp_path / "share"
    share.mkdir()
    (share / "passwd").write_text("the host's")
    mount_point = node.path(place.format(build=os.path.dirname(node.resolved(KUBELET))))
    mount_point.mkdir(parents=True, exist_ok=True)
    script = 'mount --bind "$1" "$2"; shift 2; exec "$@"'
    command = [BINARY, *node.arguments("reset", "--retire", config=node.config())]
    run("unshare", "--mount", "sh", "-ec", script, "-", share, mount_point, *command)
    assert (share / "passwd").read_text() == "the host's"
    assert node.stored() == (["kubelet-1.34.3"] if "{build}" in place else [])


def test_reset_gives_back_the_bare_machine_but_for_a_shim_in_use(node):
    bare = node.snapshot()
    node.call("apply")
    assert any(path.startswith(STORE) for path in node.ask("reset", "--dry-run")["removed"])
    node.call("reset")
    assert node.snapshot() == bare

    node.call("apply")
    node.start_container("daemon")
    assert [each["kind"] for each in node.ask("reset")["left"]] == ["programs"]
    assert node.stored() == ["containerd-2.1.4"]
    shutil.rmtree(node.path(TASKS))
    node.call("reset")
    assert not node.path("/opt/nodestrap").exists()


@pytest.mark.parametrize("harm", ["edit", "remove", "remove-directory", "relink"])
def test_a_damaged_program_is_drift_and_is_fetched_again(node, harm):
    node.call("apply")
    program = node.path(node.resolved(KUBELET))
    if harm == "edit":
        program.write_bytes(program.read_bytes().replace(b"1.34.3", b"6.66.6"))
    elif harm == "remove":
        program.unlink()
    elif harm == "remove-directory":
        shutil.rmtree(program.parent)
    else:
        node.path(KUBELET).unlink()
        node.path(KUBELET).symlink_to("/usr/bin/kubelet")
    node.call("plan", "--check", status=3)
    assert "kubelet" in "".join(node.ask("status")["drift"])
    node.call("apply")
    assert "v1.34.3" in node.program(KUBELET)
    assert node.ask("status")["drift"] == []


def test_a_copy_of_the_disk_that_lost_its_times_needs_no_download(node, mirror):
    node.call("apply")
    os.utime(node.path(node.resolved(KUBELET)))
    mirror.stop()
    node.call("plan", "--check")
    assert node.call("apply").stdout.startswith("No changes")


def test_the_distributions_programs_are_left_alone_and_passed_over(node):
    for name, path in {"kubelet": "/usr/bin", "containerd": "/usr/bin", "runc": "/usr/sbin"}.items():
        node.put(f"{path}/{name}", stand_ins(name, {"kubelet": "1.34.0"}.get(name, "2.0.5"))[name], 0o755)
    node.put("/usr/lib/systemd/system/kubelet.service", "[Service]\nExecStart=/usr/bin/kubelet --v=2\n")
    node.put("/usr/lib/systemd/system/containerd.service", "[Service]\nExecStart=/usr/bin/containerd -l warn\n")
    node.put("/etc/systemd/system/containerd.service.d/override.conf", "[Service]\nEnvironment=PATH=/site:/usr/bin\n")
    shutil.copytree(REPOSITORY / "tests/stock/eks/etc", node.path("/etc"), dirs_exist_ok=True)
    before = node.snapshot()

    plan = node.call("plan")
    assert "switch kubelet from 1.34.0 to 1.34.3" in plan.stdout
    for own in ("/usr/bin/kubelet", "/usr/bin/containerd", "/usr/sbin/runc"):
        assert f"takes over from {own}" in plan.stderr
    node.call("apply")
    assert all(node.snapshot()[path] == entry for path, entry in before.items() if path.startswith("/usr"))
    assert not node.path("/etc/systemd/system/containerd.service").exists()
    directory = os.path.dirname(node.resolved(f"{PROGRAMS}/containerd"))
    assert f"PATH={directory}:{PROGRAMS}:/site:/usr/bin" in node.read(CONTAINERD_DROP_IN)
    assert f"ExecStart={directory}/containerd -l warn\n" in node.read(CONTAINERD_DROP_IN)
    assert f"ExecStart={KUBELET} \\\n    --v=2" in node.read(DROP_IN)
    assert "/usr/sbin/runc" not in node.read(CONTAINERD_CONFIG) and f"{PROGRAMS}/runc" in node.read(CONTAINERD_CONFIG)
    assert "takes over" not in node.call("plan").stderr

    node.tables = {}
    node.call("apply")
    assert "ExecStart=/usr/bin/kubelet" in node.read(DROP_IN)
    assert not node.path(CONTAINERD_DROP_IN).exists() and not node.path(PROGRAMS).exists()


def test_a_plugin_that_a_network_add_on_has_replaced_stays_through_everything(node):
    node.call("apply")
    node.path(f"{PLUGINS}/portmap").unlink()
    own = b"the add-on's build" * 3_000_000
    node.put(f"{PLUGINS}/portmap", own, 0o755)
    assert "portmap" in node.call("plan", "--check", "--strict").stderr
    assert node.ask("status")["drift"] == []
    node.choose("cni-plugins", "1.9.0")
    for command in ("apply", "rollback", "reset"):
        node.call(command)
        assert node.path(f"{PLUGINS}/portmap").read_bytes() == own
    assert os.listdir(node.path(PLUGINS)) == ["portmap"]


def test_a_missing_tool_is_named_with_its_package(node):
    node.path("/usr/sbin/conntrack").unlink()
    (finding,) = node.ask("plan")["findings"]
    assert finding["code"] == "package-missing"
    assert finding["remedy"] == "Run `apt install conntrack` or `dnf install conntrack-tools`."


def test_a_baked_store_boots_without_a_request_and_keeps_what_was_fetched_ahead(node, mirror):
    node.call("components", "fetch")
    assert not node.path(PROGRAMS).exists() and not node.path("/var").exists()
    current = dict(node.tables)
    node.choose("kubelet", "1.34.9")
    node.call("components", "fetch")
    upgraded, node.tables = node.tables, current

    mirror.stop()
    node.call("apply")
    node.tables = upgraded
    assert "switch kubelet from 1.34.3 to 1.34.9, from the store" in node.call("plan").stdout
    node.call("apply")
    assert "v1.34.9" in node.program(KUBELET)


def unpinned(node):
    node.tables = {name: f'[components.{name}]\nversion = "v{version}"\n' for name, version in VERSIONS.items()}


def test_pin_reads_each_publishers_checksums_and_its_output_is_a_config(node):
    expected = {
        name: {
            "amd64": node.publishers.publish(name, version),
            "arm64": node.publishers.publish(name, version, f"{name} for arm64".encode(), "arm64"),
        }
        for name, version in VERSIONS.items()
    }
    unpinned(node)
    assert "`nodestrap components pin`" in node.refusal(status=2)
    pinned = node.call("components", "pin")
    assert "over plain HTTP" in pinned.stderr
    assert {name: table["sha256"] for name, table in tomllib.loads(pinned.stdout)["components"].items()} == expected
    node.tables = {"all": pinned.stdout}
    node.call("apply")


def test_pin_takes_no_hash_from_an_error_page_and_can_do_without_the_other_architecture(node):
    unpinned(node)
    assert "has no hash for arm64" in node.call("components", "pin").stderr
    node.publishers.path("kubelet", "1.34.3").with_suffix(".sha256").write_text("<Error>NoSuchKey</Error>")
    result = node.call("components", "pin", status=1)
    assert result.stdout == "" and "cannot pin kubelet 1.34.3" in result.stderr and "NoSuchKey" in result.stderr


def test_fetch_makes_a_mirror_for_both_architectures_that_works_as_a_directory_and_as_a_site(node, mirror):
    for name, version in VERSIONS.items():
        node.publishers.publish(name, version, stand_ins(name, version + "-arm"), "arm64")
    unpinned(node)
    pinned = node.call("components", "pin").stdout
    node.tables = {"all": pinned}
    bundle = node.path("/srv/my bundle")
    assert len(node.ask("components", "fetch", "--to", bundle)["files"]) == 2 * len(VERSIONS)
    mirror.stop()
    assert not any(each["fetched"] for each in node.ask("components", "fetch", "--to", bundle)["files"])
    assert node.stored() == []

    node.settings["mirrors"] = '["file:///srv/my bundle"]'
    assert node.call("components", "pin").stdout == pinned
    node.call("apply")
    node.call("reset")
    with Mirror(bundle) as site:
        node.settings["mirrors"] = f'["{site.url}/"]'
        node.call("components", "fetch", "--arch", "aarch64")
    assert all("-arm" in path.read_text() for path in node.path(STORE).glob("*/[a-z]*"))


def test_an_arm64_root_is_filled_without_running_its_programs(tmp_path, mirror):
    node = BareNode(tmp_path, mirror, [])
    digest = node.publishers.publish("kubelet", "1.34.3", b"\x7fELF for another machine", "arm64")
    node.tables["kubelet"] = f'[components.kubelet]\nversion = "1.34.3"\nsha256.arm64 = "{digest}"\n'
    assert "no hash for amd64" in node.refusal(status=2)
    node.call("apply", "--simulate", "spot-arm64", "--set", "cloud.provider=aws")
    assert node.program(KUBELET).endswith("another machine")
