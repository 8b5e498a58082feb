"""The model of containerd's loader beside `containerd config dump`, and the reading of containerd's files."""

import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from bootstrap import CLUSTER, Node
from containerd_configs import ETC, GRPC, MAIN, PROGRAMS, differences, dump, generated, settings_in, version_of
from scratch_node import MIRROR

OFF_CLOUD = 'cloud.provider = "none"\nkubelet.version = "1.34.3"\n'
DOWNLOADS = f'[containerd.config.plugins."{GRPC}"]\nmax_concurrent_downloads = 11\n'


def machine(directory, files, version="2.1.4"):
    node = Node(directory, containerd=version)
    for path, text in files.items():
        node.put(path, text)
    return node


def for_each(seeds, check):
    with ThreadPoolExecutor(2) as pool:
        return dict(zip(seeds, pool.map(check, seeds), strict=True))


def files_of(node):
    paths = node.path(ETC).rglob("*.toml")
    return {f"/{path.relative_to(node.root)}": path.read_text() for path in paths}


@pytest.mark.parametrize("release", PROGRAMS)
def test_the_settings_in_force_are_those_that_containerd_prints(tmp_path, release):
    config = f'{OFF_CLOUD}containerd = {{manage = false, version = "{version_of(PROGRAMS[release])}"}}\n'

    def compare(seed):
        files = generated(seed)
        plan = machine(tmp_path / f"{seed}", files).ask("plan", config=config, status=None)
        dumped = dump(PROGRAMS[release], files, tmp_path / f"{seed}/real")
        return dumped is not None, differences(plan["containerd"], dumped)

    results = for_each(range(300), compare)
    disagreements = [f"seed {seed}: {found}" for seed, (_, found) in results.items() if found]
    assert not disagreements, "\n".join(disagreements)
    assert 150 < sum(loads for loads, _ in results.values()) < 290


@pytest.mark.parametrize("release", PROGRAMS)
def test_containerd_reads_the_written_files_as_they_are_meant(tmp_path, release):
    program = PROGRAMS[release]
    config = f'{OFF_CLOUD}containerd.version = "{version_of(program)}"\n{CLUSTER}{DOWNLOADS}'

    def check(seed):
        """None if the config is refused, and else what is wrong after it has been applied."""
        files = generated(seed)
        node = machine(tmp_path / f"{seed}", files)
        if node.call("apply", config=config, status=None).returncode == 2:
            return None
        after = settings_in(dump(program, files_of(node), tmp_path / f"{seed}/after"))
        wrong = [name for name, (_, driver, _) in after["runtimes"].items() if driver is False]
        if after["max-concurrent-downloads"] != 11:
            wrong.append("the user's key")
        # Each setting that the machine's files had moved from its default must have stayed.
        before = dump(program, files, tmp_path / f"{seed}/before")
        kept = settings_in(before) if before else {}
        wrong += [name for name in kept.get("runtimes", {}) if name not in after["runtimes"]]
        for name in ("root", "socket", "snapshotter", "config-path", "cni-bin-dirs", "sandbox-image", "inline-mirrors"):
            if kept.get(name) and kept[name] not in (defaults[name], after[name]):
                wrong.append(name)
        return wrong

    defaults = settings_in(dump(program, {MAIN: ""}, tmp_path / "defaults"))
    results = for_each(range(1000, 1030), check)
    assert {seed: wrong for seed, wrong in results.items() if wrong} == {}
    assert sum(wrong is not None for wrong in results.values()) >= 15


def test_imports_are_read_below_the_root_at_any_depth(tmp_path):
    files = {
        MAIN: 'version = 3\nimports = ["/srv/*/containerd/*.toml"]\n',
        "/srv/site/containerd/.first.toml": 'imports = ["../../deep.toml"]\n',
        "/srv/deep.toml": 'grpc.address = "/run/deep.sock"\n',
    }
    node = machine(tmp_path, files)
    assert node.ask("plan", config=OFF_CLOUD + CLUSTER, status=None)["containerd"]["files"] == list(files)
    node.call("apply", config=OFF_CLOUD + CLUSTER)
    assert node.kubelet_config()["containerRuntimeEndpoint"] == "unix:///run/deep.sock"


@pytest.mark.parametrize("text, cause", [(None, "does not exist"), ("\ufeffversion = 3\n", "byte order mark")])
def test_an_import_that_containerd_would_exit_on_is_named(tmp_path, text, cause):
    node = machine(
        tmp_path, {MAIN: 'version = 3\nimports = ["site.toml"]\n'} | ({f"{ETC}/site.toml": text} if text else {})
    )
    message = node.refusal(config=OFF_CLOUD + CLUSTER)
    assert f"{ETC}/site.toml" in message and cause in message


def test_a_second_apply_does_not_take_our_import_for_the_machine_s(tmp_path):
    site = f'[plugins."{GRPC}"]\nmax_concurrent_downloads = 5\n'
    node = machine(tmp_path, {MAIN: f'version = 2\nimports = ["{ETC}/*.toml"]\n', f"{ETC}/site.toml": site}, "1.7.27")
    node.call("apply", config=OFF_CLOUD + CLUSTER)
    assert node.ask("plan", config=OFF_CLOUD + CLUSTER, status=None)["changes"] == []
    node.put(f"{ETC}/site.toml", site.replace("5", "6"))
    assert node.ask("plan", config=OFF_CLOUD + CLUSTER, status=None)["containerd"]["max-concurrent-downloads"] == 6


def test_the_main_file_keeps_its_mode_and_owner(tmp_path):
    node = Node(tmp_path)
    node.put(MAIN, "version = 3\n", 0o600, (0, 34))
    node.call("apply", config=OFF_CLOUD + CLUSTER)
    info = node.path(MAIN).stat()
    assert "SystemdCgroup" in node.read(MAIN) and (stat.S_IMODE(info.st_mode), info.st_gid) == (0o600, 34)


def test_the_driver_that_was_applied_stays_when_its_key_goes(tmp_path):
    node = machine(tmp_path, {MAIN: "version = 3\n"})
    node.copy_case("kubeadm-1.34-spot")
    mirror = OFF_CLOUD + MIRROR.format("docker.io")
    node.call(
        "apply",
        config=f'{mirror}[containerd.config.plugins."{GRPC}".containerd.runtimes.runc.options]\nSystemdCgroup = true\n',
    )
    plan = node.ask("plan", config=mirror, status=None)
    assert plan["containerd"]["systemd-cgroup"] is True


def test_the_machine_s_own_hosts_file_is_read_from_the_directory_that_it_names(tmp_path):
    hosts = "/etc/site/docker.io/hosts.toml"
    main = f'version = 2\n[plugins."{GRPC}".registry]\nconfig_path = "/etc/site"\n'
    node = machine(tmp_path, {MAIN: main, hosts: '[host."https://site.example.test"]\n'})
    node.call("apply", config=OFF_CLOUD + MIRROR.format("docker.io"))
    assert node.read(hosts).index("mirror.example.test") < node.read(hosts).index("site.example.test")
