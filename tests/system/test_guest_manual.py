"""The commands of the README, the walk-through and the image example, as they are written, with the real programs."""

import re

import pytest
from json_schemas import checked
from manual import blocks, for_cluster, shows, terraform_user_data
from packages import package

from testbed import REPOSITORY, Guest, Mirror, run, simulate
from testbed.guest import bare_disk
from testbed.publishers import REAL, Publishers, closed_network, real

pytestmark = pytest.mark.guest

# What a reader with the internet and a real machine does not need. It lies where no page looks.
SITE_CONFIG = "/usr/lib/nodestrap/config.d/site.toml"
PATIENCE = 'apply.health-timeout = "240s"\n'
# The guest's glibc is too old for the runc of the walk-through, so Debian's own builds stand in.
VERSIONS_AT_HAND = {"runc.version=1.3.3": "runc.version=1.1.5", "plugins.version=1.8.0": "plugins.version=1.1.1"}


@pytest.fixture(autouse=True)
def new_spot_instance(plane):
    plane.admin.request("DELETE", "/api/v1/nodes/node1")
    with simulate("spot"):
        yield


@pytest.fixture(scope="module")
def stock_disk():
    disk = bare_disk()
    yield disk
    disk.unlink()


@pytest.fixture
def mirror():
    with Mirror() as mirror:
        for component, version in [*REAL.items(), ("kubelet", "1.34.0")]:
            Publishers(mirror.dir).publish(component, version, real(component, version))
        yield mirror


@pytest.fixture
def stock_machine(stock_disk, mirror, registry):
    registry.push("pause:3.10.1")
    registry.push("library/busybox:1")
    deb = package("deb")
    files = {SITE_CONFIG: PATIENCE + closed_network(mirror, registry), f"/root/{deb.name}": deb}
    with Guest(baked=stock_disk, install=False, files=files) as guest:
        yield guest


def test_the_readmes_two_commands_join_a_node(plane):
    config, commands, *_ = blocks("README.md")
    with Guest(files={SITE_CONFIG: PATIENCE, "/etc/nodestrap/config.toml": for_cluster(config.text, plane)}) as node:
        node.run(commands.text, timeout=600)
        plane.wait_node_ready(timeout=1, boot_id=node.boot_id())
        assert checked("status", node.out("nodestrap status --output json"))["units"]["kubelet.service"]["pid"]


def test_each_step_of_the_walk_through_prints_what_the_page_shows(stock_machine, plane):
    page = blocks("docs/getting-started.md")
    assert [block.language for block in page] == ["sh", "text"] * (len(page) // 2)
    for commands, printed in zip(page[::2], page[1::2], strict=True):
        script = "exec 2>&1\n" + for_cluster(commands.text, plane)
        for named, at_hand in VERSIONS_AT_HAND.items():
            script = script.replace(named, at_hand)
        if commands.text.startswith("# On the node"):
            output = stock_machine.run(script, timeout=900).stdout
        else:
            environment = {"KUBECONFIG": str(plane.admin_kubeconfig), "HOME": str(plane.dir)}
            output = run("bash", "-ec", script, env=environment, timeout=400).stdout
        assert shows(output, printed.text), f"{commands.text}\nprinted\n{output}"
    assert plane.node()["status"]["nodeInfo"]["kubeletVersion"] == "v1.34.0"


def test_a_baked_image_joins_with_terraforms_user_data_and_no_download(stock_machine, plane, mirror):
    versions = " ".join(f"--set components.{name}.version={version}" for name, version in REAL.items())
    stock_machine.run(
        f"dpkg --extract nodestrap_*.deb laptop; laptop/usr/bin/nodestrap components pin {versions} >components.toml"
    )
    stock_machine.copy(REPOSITORY / "examples/bake-image.sh", "/root/bake-image.sh")
    (command,) = [block.text for block in blocks("docs/install.md") if re.match("sh bake-image", block.text)]
    stock_machine.run(command, timeout=900)
    image = stock_machine.make_image()
    mirror.stop()

    cluster = {"api_server": plane.guest_url, "ca_hash": plane.ca.kubeadm_hash, "bootstrap_token": plane.token}
    with Guest(baked=image, install=False, user_data=terraform_user_data(cluster)) as node:
        joined = plane.wait_node_ready(timeout=400, boot_id=node.boot_id())
        assert joined["metadata"]["labels"]["example.test/pool"] == "web"
        assert {"key": "spot", "value": "true", "effect": "PreferNoSchedule"} in joined["spec"]["taints"]
        assert node.verdict()["reached"] == "ready"
    image.unlink()
