"""`doctor --journal` on the logs that test_guest_doctor.py captured. Each is named for its cause."""

import gzip
import json

import pytest

from testbed import REPOSITORY, nodestrap

LOGS = {path.stem: path.read_text() for path in sorted((REPOSITORY / "tests/logs").glob("*.log"))}


def judge(log, status=1):
    result = nodestrap("doctor", "--journal", "-", "--output", "json", input=log, status=status)
    return json.loads(result.stdout)["findings"]


@pytest.mark.parametrize("name", [name for name in LOGS if name != "healthy"])
def test_the_cause_comes_first_with_its_line(name):
    first = judge(LOGS[name])[0]
    assert first["code"] == name.partition(".")[0]
    assert first["evidence"] and first["remedy"]


def test_the_errors_of_a_healthy_start_are_no_finding():
    assert LOGS["healthy"].count("]: E") >= 3
    assert judge(LOGS["healthy"], 0) == []


def test_every_format_gives_the_whole_of_a_message_of_several_lines():
    forms = ("swap-on", "swap-on.short-iso", "swap-on.cat", "swap-on.json")
    assert len({judge(LOGS[name])[0]["summary"] for name in forms}) == 1


def test_a_fatal_line_that_is_not_known_is_quoted():
    assert "/no/such.crt: no such file or directory" in judge(LOGS["unit-fatal"])[0]["summary"]


@pytest.mark.parametrize("name", ["kubelet-flag", "kernel-flag", "token-rejected"])
def test_a_fault_before_a_healthy_start_is_over(name):
    assert judge(LOGS[name] + LOGS["healthy"], 0) == []
    assert judge(LOGS["healthy"] + LOGS[name])[0]["code"] == name


def test_of_two_fatal_lines_the_later_counts():
    assert [finding["code"] for finding in judge(LOGS["swap-on"] + LOGS["kubelet-label"])] == ["kubelet-label"]


@pytest.mark.parametrize(
    "mangle",
    [
        lambda log: log.replace("\n", "\r\n"),
        lambda log: log.encode("utf-16"),
        lambda log: b"\xfe\x80 cut\n" + log.encode(),
        lambda log: "".join(f"    {line}" for line in log.splitlines(keepends=True)),
    ],
    ids=["crlf", "utf-16", "stray-bytes", "indented"],
)
def test_a_log_survives_the_way_into_a_ticket(mangle):
    assert judge(mangle(LOGS["kubelet-flag"])) == judge(LOGS["kubelet-flag"])


def test_a_compressed_log_is_refused_with_advice():
    result = nodestrap("doctor", "--journal", "-", input=gzip.compress(LOGS["swap-on"].encode()), status=2)
    assert "journalctl -u kubelet" in result.stderr
