"""Whole trees. Each directory of tests/cases is one node; its README says how to add and regenerate one."""

import os
import shutil

import pytest
from scratch_node import snapshot

from testbed import REPOSITORY, nodestrap

CASES = sorted(path.parent for path in (REPOSITORY / "tests/cases").glob("*/facts.json"))


def files(directory):
    return {f"/{path.relative_to(directory)}": path.read_text() for path in directory.rglob("*") if path.is_file()}


def apply(case, root, *args, source=None):
    source = source or next(name for name in ("config.toml", "user-data") if (case / name).exists())
    return nodestrap("--root", root, "--facts", "facts.json", "--config", source, *(args or ["apply"]), cwd=case)


def furnish(case, root):
    shutil.copytree(case / "root", root) if (case / "root").exists() else root.mkdir()
    return root


def regenerate(case, written, summary):
    for name, text in files(case / "expected").items():
        if written.get(name) != text:  # a link to another case's file stays for as long as it is right
            (case / f"expected{name}").unlink()
    for name in written.keys() - files(case / "expected").keys():
        path = case / f"expected{name}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_text(written[name])
    (case / "expected.txt").write_text(summary)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_tree_is_as_expected_and_stays_so(case, tmp_path):
    root = furnish(case, tmp_path / "root")
    before = snapshot(root)
    warnings = [line for line in apply(case, root).stderr.splitlines() if line.startswith("warning")]
    after = snapshot(root)
    changed = {name: entry for name, entry in sorted(after.items()) if entry != before.get(name)}
    written = {name: held.decode() for name, (*_, held) in changed.items() if held is not None}
    summary = "".join(f"{line}\n" for line in [*(f"{changed[name][0]} {name}" for name in written), *warnings])
    if os.environ.get("UPDATE_CASES"):
        regenerate(case, written, summary)

    assert summary == (case / "expected.txt").read_text()
    assert written == files(case / "expected")
    assert before.keys() <= after.keys()
    assert {mode for mode, *_, held in changed.values() if held is None} <= {"drwxr-xr-x"}
    assert apply(case, root).stdout.startswith("No changes")
    assert snapshot(root) == after


@pytest.mark.parametrize("case", [case for case in CASES if (case / "user-data").exists()], ids=lambda case: case.name)
def test_config_show_migrates_user_data_to_toml_that_gives_the_same_tree(case, tmp_path):
    old, new = furnish(case, tmp_path / "old"), furnish(case, tmp_path / "new")
    (tmp_path / "migrated.toml").write_text(apply(case, old, "config", "show").stdout)
    apply(case, old)
    apply(case, new, source=tmp_path / "migrated.toml")
    assert snapshot(new) == snapshot(old)
