"""Ask real kubelets about their flags and feature gates, for `cargo xtask kubelet-tables`.

The kubelets run in a guest. Each one's answers go to a folder of its own, named for its minor version:
`help` (its --help), `metrics` (every gate with its default) and `locked` (its refusals to change a gate). A kubelet
that is too old for those two gets `mentioned`: the gates of any version whose names occur in the program.
"""

import argparse
import re
from pathlib import Path

from testbed import Guest

# Older kubelets have no metric that lists their gates.
GATE_METRIC_SINCE = 26
METRICS = """
{program} --container-runtime-endpoint=unix:///run/containerd/containerd.sock --cgroup-driver=systemd \
    --fail-swap-on=false --root-dir=$(mktemp -d) >/tmp/kubelet.log 2>&1 &
trap "kill $!; wait" EXIT
curl --silent --fail --retry 120 --retry-delay 1 --retry-all-errors http://127.0.0.1:10255/metrics |
    grep ^kubernetes_feature_enabled
"""


def refusals_to_change(guest: Guest, program: str, metrics: str) -> str:
    """Set every gate that is past beta against its default, until kubelet has named all that are locked."""
    settled = re.findall(r'name="(\w+)",stage="(?:|DEPRECATED)"} ([01])', metrics)
    changes = {name: "false" if is_on == "1" else "true" for name, is_on in settled}
    refusals = []
    while True:
        gates = ",".join(f"{name}={value}" for name, value in changes.items())
        # The missing file ends a kubelet that has accepted the gates.
        answer = guest.run(f"{program} --feature-gates={gates} --config=/missing 2>&1", status=None).stdout
        locked = set(re.findall(r"cannot set feature gate (\w+) to", answer))
        if not locked:
            return "".join(refusals)
        refusals.append(answer)
        changes = {name: value for name, value in changes.items() if name not in locked}


def survey(guest: Guest, program: str, output: Path) -> Path:
    """Write down one kubelet's answers, and return their folder."""
    version = guest.out(f"{program} --version")
    minor = int(version.split(".")[1])
    folder = output / str(minor)
    folder.mkdir(parents=True)
    (folder / "help").write_text(guest.out(f"{program} --help 2>&1"))
    if minor >= GATE_METRIC_SINCE:
        metrics = guest.out(METRICS.format(program=program))
        (folder / "metrics").write_text(metrics)
        (folder / "locked").write_text(refusals_to_change(guest, program, metrics))
    print(version, flush=True)
    return folder


def note_mentions(sources: dict[Path, Path]) -> None:
    """An old kubelet's help leaves out the gates that are past beta, but it cannot have a gate that it never names."""
    answers = "".join(path.read_text() for folder in sources for path in folder.iterdir())
    names = {*re.findall(r"(\w+)=true\|false", answers), *re.findall(r'name="(\w+)"', answers)}
    for folder, source in sources.items():
        if not (folder / "metrics").exists():
            program = source.read_bytes()
            (folder / "mentioned").write_text("\n".join(sorted(name for name in names if name.encode() in program)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the folder for the answers")
    parser.add_argument("kubelets", nargs="+", type=Path, metavar="kubelet", help="one program for each minor version")
    arguments = parser.parse_args()
    programs = {f"/opt/kubelet-{index}": source for index, source in enumerate(arguments.kubelets)}
    with Guest(files=programs, install=False) as guest:
        guest.run("systemctl start containerd")
        sources = {survey(guest, program, arguments.output): source for program, source in programs.items()}
    note_mentions(sources)


if __name__ == "__main__":
    main()
