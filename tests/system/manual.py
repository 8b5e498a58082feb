"""Reads the commands out of the manual's pages, and makes user data with the Terraform example."""

import json
import re
import shutil
from dataclasses import dataclass

from testbed import REPOSITORY, run
from testbed.paths import TESTBED, require, scratch

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")])


@dataclass
class Block:
    language: str
    text: str


def blocks(page):
    text = (REPOSITORY / page).read_text()
    return [Block(*found) for found in re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)]


def for_cluster(text, plane):
    """Replaces what the reader is told to replace."""
    values = {
        "https://api.example.test:6443": plane.guest_url,
        "sha256:" + "0" * 64: plane.ca.kubeadm_hash,
        "abcdef.0123456789abcdef": plane.token,
    }
    for example, value in values.items():
        text = text.replace(example, value)
    return text


def shows(output, printed):
    """Whether the output has these printed lines in this order. `…` stands for any text, and spacing does not count."""
    lines = (" ".join(line.split()) for line in output.splitlines())
    for wanted in printed.splitlines():
        pattern = ".*".join(map(re.escape, " ".join(wanted.split()).split("…")))
        if wanted != "…" and not any(re.fullmatch(pattern, line) for line in lines):
            return False
    return True


def terraform_user_data(variables):
    """Runs the module call in docs/install.md. `variables` take the place of its arguments."""
    directory = scratch("terraform")
    shutil.copytree(REPOSITORY / "examples/terraform", directory / "examples/terraform")
    (call,) = [block.text for block in blocks("docs/install.md") if block.language == "hcl"]
    for name in variables:
        call = re.sub(rf"(?m)^( *{name} *= ).*", rf"\1var.{name}", call)
    declarations = "".join(f'variable "{name}" {{}}\n' for name in variables)
    output = 'output "user_data" {\nvalue = module.worker.user_data\nsensitive = true\n}\n'
    (directory / "main.tf").write_text(declarations + call + output)
    (directory / "terraform.tfvars.json").write_text(json.dumps(variables))

    tofu = [require(TESTBED / "opentofu/bin/tofu", "tests/testbed/install"), f"-chdir={directory}"]
    run(*tofu, "init")
    run(*tofu, "apply", "-auto-approve")
    return run(*tofu, "output", "-raw", "user_data").stdout
