"""nodestrap refuses exactly those configs on which the real containerd exits or runs without CRI."""

import shlex
from collections import Counter

import pytest
from bootstrap import Node
from containerd_configs import ETC, GRPC, IMAGES, MAIN, PROGRAMS, RUNC, RUNTIME, version_of

from testbed import Guest

pytestmark = pytest.mark.guest

# One key for a node that someone else has joined, so that the machine's own settings decide.
CONFIG = 'cloud.provider = "none"\ncontainerd.config.oom_score = -9\n'
RUNC_TABLE = f'@G.containerd.runtimes.runc.runtime_type = "{RUNC}"'
MIRRORS = '@G.registry.mirrors."a.test".endpoint = ["https://b.test"]'
DIRECTORY = '@G.registry.config_path = "/etc/certs.d"'
SPEC = f'{RUNC_TABLE}; @G.containerd.runtimes.runc.base_runtime_spec = "{ETC}/spec.json"'

# Each is a main file of version 2, with further files below /etc/containerd. `;` ends a line, and @G, @I and @R are the
# tables of the CRI plugins. Which of them are valid is for containerd to say, and differs between its releases.
CASES = [
    (f"{DIRECTORY}; {MIRRORS}", {}),
    (f'{DIRECTORY}; @G.registry.mirrors = {{}}; @G.registry.configs."a.test".auth.username = "a"', {}),
    (f'{DIRECTORY}; @G.registry.configs."a.test".tls.insecure_skip_verify = true', {}),
    (f'{DIRECTORY}; imports = ["site.toml"]', {"site.toml": MIRRORS}),
    ('@G.containerd.default_runtime_name = "kata"', {}),
    (f'@G.containerd.default_runtime_name = "crun"; @G.containerd.runtimes.crun.runtime_type = "{RUNC}"', {}),
    ("@G.systemd_cgroup = true", {}),
    (f'{RUNC_TABLE}; @G.containerd.runtimes.runc.runtime_root = "/run/x"', {}),
    (f"{RUNC_TABLE}; @G.containerd.runtimes.runc.privileged_without_host_devices_all_devices_allowed = true", {}),
    (f'{RUNC_TABLE}; @G.containerd.runtimes.runc.io_type = "pipe"', {}),
    (f'{RUNC_TABLE}; @G.containerd.snapshotter = "stargz"', {}),
    (f'{RUNC_TABLE}; @G.containerd.snapshotter = "native"', {}),
    ('@G.stream_idle_timeout = "4 hours"', {}),
    ('@G.image_pull_progress_timeout = "5"', {}),
    ('@G.x509_key_pair_streaming.tls_key_file = "/etc/a.key"', {}),
    ('@R.cni = {bin_dir = "/a", bin_dirs = ["/b"]}', {}),
    ('@G.max_concurrent_downloads = "10"', {}),
    (SPEC, {}),
    (SPEC, {"spec.json": "ociVersion: 1.1.0"}),
    (SPEC, {"spec.json": '{"ociVersion": "1.1.0"} // a remark'}),
    ('imports = ["gone.toml"]', {}),
    (f'imports = ["{MAIN}", "{ETC}/none/*.toml"]; @G.systemd_cgroup = false; no_such_key = 1', {}),
    ('imports = ["site.toml"]', {"site.toml": 'version = 2; disabled_plugins = ["zfs"]'}),
    ('imports = ["site.toml"]', {"site.toml": "\ufeffversion = 2"}),
    ('disabled_plugins = ["io.containerd.snapshotter.v1.overlayfs"]', {}),
    (f'required_plugins = ["{GRPC}"]; debug.level = "INFO"; @G.stream_idle_timeout = "1h.5s"', {}),
    ('debug.level = "verbose"', {}),
    ('timeouts."io.containerd.timeout.shim.load" = "5"', {}),
    ('plugins."io.containerd.metadata.v1.bolt".content_sharing_policy = "private"', {}),
    ('root = "/var/lib/other"; plugins."io.containerd.vendor.v1.x".a = 1', {}),
    (f'@G.containerd.default_runtime.runtime_type = "{RUNC}"; @G.containerd.default_runtime_name = "gone"', {}),
    ('@G.containerd.default_runtime_name = "gone"; imports = ["site.toml"]', {"site.toml": "version = 3"}),
    (f'{MIRRORS}; @G.registry.config_path = ""', {}),
]

# Starts containerd on the files in /etc/containerd, and prints what became of it.
TRY = """
rm -rf /var/lib/containerd /run/containerd; : >/tmp/log
$bin/containerd >/tmp/log 2>&1 & daemon=$!
until grep -q 'successfully booted' /tmp/log || ! kill -0 $daemon 2>/dev/null || ((SECONDS > 60)); do sleep 0.2; done
if ! kill -0 $daemon 2>/dev/null; then echo exits
elif ctr plugins list id==cri | grep -q 'grpc.v1 .* ok'; then echo works
else echo loses CRI; fi
kill -9 $daemon 2>/dev/null || true; wait
grep -i 'cri.*error\\|error.*cri\\|^containerd:' /tmp/log | tail -n 1 >&2 || true
"""


def as_toml(short):
    for mark, plugin in {"@G": GRPC, "@I": IMAGES, "@R": RUNTIME}.items():
        short = short.replace(mark, f'plugins."{plugin}"')
    return short.replace("; ", "\n") + "\n"


@pytest.fixture(scope="module")
def node():
    programs = {
        f"/opt/2.1/{name}": PROGRAMS["2.1"].with_name(name) for name in ("containerd", "containerd-shim-runc-v2")
    }
    with Guest(files=programs, install=False) as guest:
        guest.run("systemctl stop containerd; ln -s /usr/bin /opt/1.6")
        yield guest


@pytest.mark.parametrize("release", PROGRAMS)
def test_exactly_the_configs_that_containerd_cannot_run_are_refused(node, tmp_path, release):
    version = version_of(PROGRAMS[release])
    outcomes, disagreements = [], []
    for index, (main, others) in enumerate(CASES):
        machine = Node(tmp_path / f"{index}", containerd=version)
        for name, text in ({"config.toml": f"version = 2; {main}"} | others).items():
            machine.put(f"{ETC}/{name}", as_toml(text))
        result = machine.call("apply", config=CONFIG, status=None)

        # containerd gets the files as `apply` has left them: the planned ones, or after a refusal the machine's own.
        writes = [
            f"printf %s {shlex.quote(path.read_text())} >{ETC}/{path.name}" for path in machine.path(ETC).iterdir()
        ]
        started = node.run(f"rm -rf {ETC}/*; {'; '.join(writes)}; bin=/opt/{release}; PATH=$bin:$PATH; {TRY}")
        outcome = started.stdout.strip()
        outcomes.append(outcome)
        if result.returncode != (0 if outcome == "works" else 2):
            disagreements.append(f"{main} {others}: containerd {outcome} {started.stderr}; ours {result.stderr}")
    print(f"containerd {release}: {dict(Counter(outcomes))}")
    assert not disagreements, "\n".join(disagreements)
    assert len(CASES) / 3 <= outcomes.count("works") <= len(CASES) * 2 / 3
