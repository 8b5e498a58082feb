"""Every config that we show to users is valid."""

import re
import textwrap

import pytest

from testbed import REPOSITORY, nodestrap


def configs():
    for path in sorted(REPOSITORY.glob("examples/**/*.toml")):
        yield pytest.param(path.read_text(), id=str(path.relative_to(REPOSITORY)))
    for path in sorted([*REPOSITORY.glob("README.md"), *REPOSITORY.glob("docs/*.md")]):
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
