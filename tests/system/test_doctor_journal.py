"""How `doctor --journal` reads the logs that test_guest_doctor.py captured. The core's tests cover what it finds."""

import gzip
import json

import pytest

from testbed import REPOSITORY, nodestrap

LOGS = {path.stem: path.read_text() for path in sorted((REPOSITORY / "tests/logs").glob("*.log"))}


def judge(log, status=1):
    result = nodestrap("doctor", "--journal", "-", "--output", "json", input=log, status=status)
    return json.loads(result.stdout)["findings"]


def test_a_log_without_findings_is_a_success():
    assert judge(LOGS["healthy"], 0) == []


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


@pytest.mark.parametrize("text", ["", "-- No entries --\n", "My node is broken: please help.\n"])
def test_what_is_no_log_is_refused_and_never_called_healthy(text):
    result = nodestrap("doctor", "--journal", "-", input=text, status=2)
    assert "no log of kubelet or containerd" in result.stderr and not result.stdout


def test_a_compressed_log_is_refused_with_advice():
    result = nodestrap("doctor", "--journal", "-", input=gzip.compress(LOGS["swap-on"].encode()), status=2)
    assert "journalctl -u kubelet" in result.stderr
