"""Every config, example and link that we show to users works. test_guest_manual.py runs those that need a node."""

import json
import re
import textwrap
import tomllib

import pytest
from manual import PAGES, blocks, terraform_user_data

from testbed import BINARY, REPOSITORY, nodestrap, run


def configs():
    for path in sorted(REPOSITORY.glob("examples/**/*.toml")):
        yield pytest.param(path.read_text(), id=str(path.relative_to(REPOSITORY)))
    for path in PAGES:
        text = path.read_text()
        for block in re.finditer(r"^ *```toml\n(.*?)^ *```", text, re.MULTILINE | re.DOTALL):
            line = text.count("\n", 0, block.start()) + 1
            yield pytest.param(textwrap.dedent(block[1]), id=f"{path.name}:{line}")


@pytest.mark.parametrize("config", configs())
def test_it_passes_config_check(config, tmp_path):
    nodestrap("config", "check", "--config", "-", "--root", tmp_path, input=config)


@pytest.mark.parametrize("name", ["baked-image.yaml", "bare-machine.yaml", "install-at-boot.yaml"])
def test_the_config_in_a_cloud_config_passes_too(name, tmp_path):
    text = (REPOSITORY / "examples/cloud-init" / name).read_text()
    (block,) = re.findall(r"content: \|\n((?: {6}.*\n|\n)+)", text)
    assert "[cluster]" in block
    nodestrap("config", "check", "--config", "-", "--root", tmp_path, input=textwrap.dedent(block))


def test_the_arm64_example_plans_an_arm64_node(tmp_path):
    plan = nodestrap(
        "plan", "--config", REPOSITORY / "examples/arm64.toml", "--simulate", "spot-arm64", "--root", tmp_path
    )
    assert "registry.example.test/kubelet-arm64:v1.34.3" in plan.stdout


def test_the_readmes_trial_prints_a_drop_in_for_a_spot_node(tmp_path):
    (command,) = [block.text for block in blocks("README.md") if block.text.startswith("cargo run")]
    # `cargo run` would build over the binary that the other tests are using, so that binary stands in for it.
    cargo = f'cargo() {{ while [ "$1" != -- ]; do shift; done; shift; "{BINARY}" "$@"; }}'
    script = f'{cargo}\ncd "{REPOSITORY}"\n{command.replace("/tmp/node", str(tmp_path))}'
    assert "--register-with-taints=spot=true:PreferNoSchedule" in run("bash", "-ec", script).stdout


def test_terraforms_user_data_holds_a_valid_config_in_which_values_stay_text(tmp_path):
    def config_with(labels):
        variables = {"ca_hash": "sha256:" + "0" * 64, "bootstrap_token": "abcdef.0123456789abcdef", "labels": labels}
        header, _, body = terraform_user_data(variables).partition("\n")
        (file,) = json.loads(body)["write_files"]
        assert (header, file["path"], file["permissions"]) == ("#cloud-config", "/etc/nodestrap/config.toml", "0600")
        return file["content"]

    config = config_with({"example.test/zone": "{zone}"})
    nodestrap("config", "check", "--strict", "--config", "-", "--root", tmp_path, input=config)
    odd = {'a"b': 'x"\n[kubelet]\npath = "/tmp/${y}"\\'}
    assert tomllib.loads(config_with(odd))["node"] == {
        "labels": odd,
        "spot": {"taints": ["spot=true:PreferNoSchedule"]},
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{name}#{anchor}")
    assert broken == []
