"""The model of kubelet's loader beside the real kubelet, which runs without an API server."""

import json

import pytest
from kubelet_cases import CASES, INVALID, ROOT_DIR, VALID, Case, judge

from testbed import Guest

pytestmark = pytest.mark.guest

# Prints kubelet's /configz, or else "exited" and its log. The plugin manager is the last part that kubelet starts.
START = f"""
rm -rf /etc/kubelet {ROOT_DIR}
cp -r /cases/$1/files/. /
mapfile -t arguments </cases/$1/arguments
kubelet "${{arguments[@]}}" >/tmp/log 2>&1 &
for _ in $(seq 240); do
    sleep 0.5
    kill -0 $! 2>/dev/null || {{ echo exited; cat /tmp/log; exit; }}
    if grep -q 'Starting Kubelet Plugin Manager' /tmp/log && curl -skf https://127.0.0.1:10250/configz; then
        kill -9 $!; wait; exit
    fi
done
kill -9 $!; echo "neither started nor exited"; cat /tmp/log
"""
# kubelet fills these in from the machine after it has loaded its settings.
FROM_THE_MACHINE = {"tlsCertFile", "tlsPrivateKeyFile"}
ZEROS = [0, False, "", "0", "0s", None]
# The change by which other guest tests make kubelet exit.
UNFORESEEABLE = Case("cgroupRoot: /NoSuchCgroup", exits="NoSuchCgroup.slice/cgroup.controllers")
ALL = CASES | {"unforeseeable": UNFORESEEABLE}


@pytest.fixture(scope="module")
def answers():
    """What the real kubelet did with each case, by the case's name."""
    files = {"/cases/start": START}
    for number, case in enumerate(ALL.values()):
        files |= {f"/cases/{number}/files{path}": text for path, text in case.files().items()}
        files[f"/cases/{number}/arguments"] = "\n".join(case.arguments())
    with Guest(files=files, install=False) as guest:
        guest.run("systemctl start containerd")
        answers = {name: guest.out(f"bash /cases/start {number}") for number, name in enumerate(ALL)}
    (guest.dir / "answers.json").write_text(json.dumps(answers))
    return answers


def leaves(value, path=""):
    """Each value that is neither a table nor a list, by its path."""
    if isinstance(value, list):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {path: value}
    return {leaf: item for key in value for leaf, item in leaves(value[key], f"{path}/{key}".lstrip("/")).items()}


def differences(ours, theirs):
    """The fields in which two configs differ. A zero counts as unset, since /configz shows only some."""
    ours, theirs = leaves(ours), leaves(theirs)
    paths = {*ours, *theirs} - FROM_THE_MACHINE - {"apiVersion", "kind"}
    pairs = {path: (ours.get(path), theirs.get(path)) for path in paths}
    return {path: pair for path, pair in pairs.items() if pair[0] != pair[1] and any(v not in ZEROS for v in pair)}


@pytest.mark.parametrize("name", VALID)
def test_kubelet_starts_with_the_config_that_the_plan_expects(answers, tmp_path, name):
    assert answers[name].startswith("{"), answers[name][-1500:]
    refusal, expected = judge(tmp_path, VALID[name])
    assert refusal == ""
    actual = json.loads(answers[name])["kubeletconfig"]
    if "reservedSystemCPUs" in actual:
        # kubelet has put the number of those CPUs there.
        actual.get("systemReserved", {}).pop("cpu", None)
    assert differences(expected, actual) == {}


@pytest.mark.parametrize("name", INVALID)
def test_kubelet_exits_on_what_the_plan_refuses(answers, tmp_path, name):
    assert answers[name].startswith("exited"), answers[name][-1500:]
    assert INVALID[name].exits in answers[name], answers[name][-1500:]
    refusal, _ = judge(tmp_path, INVALID[name])
    assert refusal


def test_a_missing_cgroup_is_left_for_kubelet_to_find(answers, tmp_path):
    assert answers["unforeseeable"].startswith("exited")
    assert UNFORESEEABLE.exits in answers["unforeseeable"].splitlines()[-1]
    refusal, _ = judge(tmp_path, UNFORESEEABLE)
    assert refusal == ""
