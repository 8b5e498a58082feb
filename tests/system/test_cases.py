"""The nodes of tests/cases on disk. What their files hold is compared by the core's tests, in plan/cases.rs."""

import shutil

import pytest
from scratch_node import snapshot

from testbed import REPOSITORY, nodestrap

CASES = sorted(path.parent for path in (REPOSITORY / "tests/cases").glob("*/facts.json"))


def apply(case, root, *args, source=None):
    source = source or next(name for name in ("config.toml", "user-data") if (case / name).exists())
    return nodestrap("--root", root, "--facts", "facts.json", "--config", source, *(args or ["apply"]), cwd=case)


def furnish(case, root):
    shutil.copytree(case / "root", root) if (case / "root").exists() else root.mkdir()
    return root


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_apply_writes_the_planned_files_and_then_finds_nothing_to_do(case, tmp_path):
    root = furnish(case, tmp_path / "root")
    before = snapshot(root)
    apply(case, root)
    after = snapshot(root)
    changed = {name: entry for name, entry in sorted(after.items()) if entry != before.get(name)}
    # What tells the EKS image that the boot has come this far is made at each run, and is no part of a plan.
    assert bool(changed.pop("/run/nodeadm/init", None)) == case.name.startswith("eks-")
    written = [f"{mode} {name}" for name, (mode, *_, held) in changed.items() if held is not None]

    assert written == [line for line in (case / "expected.txt").read_text().splitlines() if line.startswith("-")]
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
