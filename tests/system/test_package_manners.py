"""Install, upgrade, remove and purge under real systemd. The tests of one kind share a container and run in order."""

import re

import pytest
from packages import VERSION, package

from testbed import Cert, Container, Imds, kubeconfig, wait_for

DAEMONS = ["nodestrap-agent.service", "nodestrap-proxy.service", "nodestrap-labeler.service"]
UNITS = ["nodestrap.service", *DAEMONS, "nodestrap-proxy.socket"]
CONFIG = 'node.labels = { "example.test/team" = "web" }\nkubelet.version = "1.34.3"\n'
KEPT = "cat /etc/nodestrap/config.toml /etc/systemd/system/kubelet.service.d/20-nodestrap.conf"
STATE = "cat /var/lib/nodestrap/state.json"
# The container is Debian, so rpm knows of none of the packages that ours requires.
INSTALL = {
    "deb": "dpkg --install {}",
    "rpm": "rpm --upgrade --nodeps {}",
    "tarball": "rm -rf /root/nodestrap-*; tar -xf {} -C /root; /root/nodestrap-*/install",
}
REMOVE = {
    "deb": "dpkg --remove nodestrap",
    "rpm": "rpm --erase nodestrap",
    "tarball": "/root/nodestrap-*/install --remove",
}


class Host(Container):
    def __init__(self, kind):
        super().__init__(install=False)
        self.kind = kind
        self.prefix = "/opt" if kind == "tarball" else "/usr"
        self.nodestrap = f"{self.prefix}/bin/nodestrap"

    def install_package(self, *version):
        made = package(self.kind, *version)
        (self.share / made.name).write_bytes(made.read_bytes())
        done = self.run(INSTALL[self.kind].format(f"/share/{made.name}"))
        assert not re.search("(?i)fail|error|not found", done.stdout + done.stderr), done

    def each(self, name, units=UNITS):
        return [self.show(unit, name) for unit in units]

    def our_files(self):
        return self.out("find /etc /opt /usr -name '*nodestrap*' -not -name 20-nodestrap.conf -not -type d").split()


@pytest.fixture(scope="module", params=INSTALL)
def host(request):
    with Imds(), Host(request.param) as host:
        host.put("/usr/bin/kubelet", "#!/bin/sh\nexec sleep infinity\n", 0o755)
        host.put("/etc/systemd/system/kubelet.service", "[Service]\nExecStart=/usr/bin/kubelet\n")
        host.run("systemctl daemon-reload; systemctl start kubelet")
        if host.kind == "tarball":
            host.run("mount --bind -o ro /usr /usr; test ! -w /usr/bin")
        yield host


def test_installing_enables_the_nodes_units_and_starts_nothing(host):
    kubelet = host.show("kubelet", "InvocationID")
    host.install_package()
    expected = ["enabled", "enabled", "disabled", "disabled", "disabled"]
    assert host.each("UnitFileState") == expected
    assert set(host.each("ActiveState")) == {"inactive"}
    services = UNITS[:-1]
    commands = host.each("ExecStart", services)
    assert len(commands) >= len(services)
    assert all(f"path={host.nodestrap} " in command for command in commands)
    assert host.show("kubelet", "InvocationID") == kubelet
    host.run("id nodestrap-proxy; id nodestrap-labeler; test ! -e /var/lib/nodestrap")
    # As at the first boot of an image without a machine ID.
    host.run(f"systemctl preset {' '.join(UNITS)}")
    assert host.each("UnitFileState") == expected


def test_the_manual_completions_and_catalog_are_installed(host):
    host.run(f"cd {host.prefix}/share; gzip --test man/man8/nodestrap.8.gz man/man5/nodestrap.toml.5.gz")
    host.run(f"cd {host.prefix}/share; ls zsh/*/_nodestrap fish/vendor_completions.d/nodestrap.fish")
    assert "nodestrap" in host.out(f". {host.prefix}/share/bash-completion/completions/nodestrap; complete -p")
    # systemd reads catalogs only from /usr.
    assert ("nodestrap" in host.out("journalctl --list-catalog")) == (host.kind != "tarball")


def test_systemd_finds_no_fault_in_the_units(host):
    done = host.run(f"systemd-analyze verify --man=no {' '.join(UNITS)}")
    assert done.stdout + done.stderr == ""
    host.run("systemd-analyze security --threshold=15 nodestrap-proxy.service")


def test_with_no_config_the_units_succeed_and_write_nothing(host):
    listing = "find /etc /var/lib/nodestrap* -type f -printf '%p %T@\\n' || true"
    before = host.out(listing)
    host.run("systemctl start nodestrap nodestrap-agent")
    ended = ["exited", "dead"]
    wait_for("both to end", lambda: host.each("SubState", UNITS[:2]) == ended, 60)
    assert host.each("Result", UNITS[:2]) == ["success", "success"]
    assert host.out(listing) == before


def test_the_installed_example_applies_outside_the_checkout(host):
    example = f"{host.prefix}/share/doc/nodestrap/examples/spot-worker.toml"
    host.run(f"mkdir /tmp/node; cd /; {host.nodestrap} apply --config {example} --simulate spot --root /tmp/node")
    drop_in = host.read("/tmp/node/etc/systemd/system/kubelet.service.d/20-nodestrap.conf")
    assert "example.test/zone=us-east-1a" in drop_in and "spot=true:PreferNoSchedule" in drop_in


def test_an_upgrade_restarts_the_daemons_and_nothing_else(host):
    ca = Cert.authority()
    host.copy(ca.path, "/etc/kubernetes/pki/ca.crt")
    host.copy(ca.key_path, "/etc/kubernetes/pki/ca.key")
    host.put("/etc/nodestrap/labeler.kubeconfig", kubeconfig("https://127.0.0.1:6443", ca, "token"))
    host.put("/etc/nodestrap/config.toml", CONFIG)
    host.run(f"{host.nodestrap} proxy cert; {host.nodestrap} apply --wait none")
    host.run(f"systemctl enable --now {' '.join(DAEMONS)}")
    files, others = host.out(f"{KEPT}; {STATE}"), ["nodestrap", "kubelet"]
    daemons, untouched = host.each("InvocationID", DAEMONS), host.each("InvocationID", others)

    host.install_package(f"{VERSION}.1")
    assert not set(host.each("InvocationID", DAEMONS)) & set(daemons)
    assert host.each("SubState", DAEMONS) == ["running"] * 3
    assert {host.out(f"readlink /proc/{pid}/exe") for pid in host.each("MainPID", DAEMONS)} == {host.nodestrap}
    assert host.each("InvocationID", others) == untouched and all(untouched)
    assert host.each("UnitFileState", UNITS[:-1]) == ["enabled"] * 4
    assert host.out(f"{KEPT}; {STATE}") == files


def test_another_install_leaves_a_disabled_unit_off(host):
    host.run("systemctl disable --now nodestrap-agent")
    if host.kind == "rpm":
        host.run(f"rpm --reinstall --nodeps /share/nodestrap-{VERSION}.1-*.rpm")
    else:
        host.install_package(f"{VERSION}.1")
    assert (host.show("nodestrap-agent", "UnitFileState"), host.show("nodestrap-agent", "SubState")) == (
        "disabled",
        "dead",
    )


def test_removal_stops_our_units_and_leaves_kubelet_able_to_run(host):
    host.run("systemctl enable --now nodestrap-agent; touch /run/nodestrap/hold")
    files, kubelet = host.out(f"{KEPT}; {STATE}"), host.show("kubelet", "InvocationID")
    host.run(REMOVE[host.kind])
    assert (set(host.each("ActiveState")), set(host.each("LoadState"))) == ({"inactive"}, {"not-found"})
    assert host.show("kubelet", "InvocationID") == kubelet
    assert host.out(f"{KEPT}; {STATE}") == files
    assert "nodestrap" not in host.out("journalctl --list-catalog")
    host.run("systemctl restart kubelet; systemctl is-active kubelet")


def test_in_the_end_only_the_nodes_own_files_are_left(host):
    if host.kind == "deb":
        files = host.out(KEPT)
        host.run("dpkg --purge nodestrap; test ! -e /var/lib/nodestrap; test ! -e /run/nodestrap")
        assert host.out(KEPT) == files
    assert host.our_files() == []
    host.run("systemctl is-active kubelet")
