"""The example playbook, run by Ansible against two containers."""

import json
import shlex
from contextlib import ExitStack

import pytest
from spot_node import light_control_plane
from stand_in_node import COMPONENTS, StandInNode, kubelet_table

from testbed import REPOSITORY, Mirror, run

OLD, NEW = "1.33.4", "1.34.3"


@pytest.fixture(scope="module")
def fleet():
    with ExitStack() as stack:
        plane, mirror = stack.enter_context(light_control_plane()), stack.enter_context(Mirror())
        nodes = [StandInNode(plane, mirror, name, port) for name, port in (("first", 10248), ("second", 10249))]
        for node in nodes:
            stack.enter_context(node).join(OLD)
            stack.enter_context(node.reporting())
        yield nodes


def play(fleet, directory, table, status):
    """Runs the playbook. In the place of ssh, each host has a script that enters its container."""
    hosts = {}
    for node in fleet:
        enter = directory / f"enter-{node.name}"
        enter.write_text(f'#!/bin/bash\nexec {shlex.join(map(str, node.shell()))} "${{@: -1}}"\n')
        enter.chmod(0o755)
        hosts[node.name] = {"ansible_ssh_executable": str(enter)}
    settings = {
        "ansible_user": "root",
        "ansible_python_interpreter": "/usr/bin/python3",
        "ansible_ssh_transfer_method": "piped",
        "ansible_pipelining": True,
    }
    (directory / "hosts.json").write_text(json.dumps({"all": {"hosts": hosts, "vars": settings}}))
    (directory / "components.toml").write_text(table)
    arguments = ["-i", directory / "hosts.json", "-e", f"components={directory}/components.toml"]
    environment = ["env", f"ANSIBLE_HOME={directory}", "LC_ALL=C.UTF-8"]
    playbook = REPOSITORY / "examples/ansible/upgrade.yaml"
    return run(*environment, "ansible-playbook", *arguments, playbook, status=status, timeout=300).stdout


def test_it_stops_at_a_rollback_on_the_first_host(fleet, tmp_path):
    first, second = fleet
    config = first.read(COMPONENTS)
    output = play(fleet, tmp_path, kubelet_table(first.mirror, "1.34.9", fault="exits"), status=2)
    assert "the stand-in was told to exit" in output and "[second]" not in output
    assert (first.version(), first.last_verdict(), first.cordon()) == (OLD, "rolled-back", (False, None))
    assert (first.read(COMPONENTS), second.read(COMPONENTS)) == (config, config)


def test_it_upgrades_every_host_and_then_changes_nothing(fleet, tmp_path):
    table = kubelet_table(fleet[0].mirror, NEW)
    play(fleet, tmp_path, table, status=0)
    assert [(node.version(), node.cordon()) for node in fleet] == [(NEW, (False, None))] * 2
    assert fleet[0].out("ls /etc/nodestrap/config.d") == "components.toml"
    assert play(fleet, tmp_path, table, status=0).count("changed=0") == 2
