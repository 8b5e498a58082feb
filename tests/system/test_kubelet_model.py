"""nodestrap's side of test_guest_kubelet.py, which needs no guest."""

from kubelet_cases import CASES, judge


def test_a_plan_refuses_exactly_the_configs_on_which_kubelet_exits(tmp_path):
    wrong = {}
    for number, (name, case) in enumerate(CASES.items()):
        refusal, _ = judge(tmp_path / str(number), case)
        # A refusal for some other cause would not name one of the case's files.
        names_its_cause = "kubelet/" in refusal or "kubelet.service" in refusal
        if not (names_its_cause if case.exits else refusal == ""):
            wrong[name] = refusal or "not refused"
    assert wrong == {}
