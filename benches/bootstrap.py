"""`apply --root` beside a shell script that gets the same facts with curl and writes the same files."""

import os
import shutil
import tempfile
from pathlib import Path

from measure import hardware, met, table
from timing import compare

from testbed import BINARY, Cert, nodestrap, spawn_nodestrap

ITEMS = (
    "meta-data/instance-id meta-data/instance-type meta-data/instance-life-cycle meta-data/placement/region "
    "meta-data/placement/availability-zone meta-data/placement/availability-zone-id meta-data/local-hostname "
    "meta-data/local-ipv4 meta-data/ipv6 meta-data/autoscaling/target-lifecycle-state "
    "dynamic/instance-identity/document"
)
FETCH = f"""set -e
base=$AWS_EC2_METADATA_SERVICE_ENDPOINT/latest
token=$(curl -sf -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' "$base/api/token")
for item in {ITEMS}; do
    value=$(curl -s -H "X-aws-ec2-metadata-token: $token" "$base/$item")
done
"""


def script(made: Path, root: Path) -> str:
    """It neither syncs nor saves what it replaces, which favours it."""
    files = [file for file in sorted((made / "etc").rglob("*")) if file.is_file()]
    targets = [root / file.relative_to(made) for file in files]
    text = FETCH + f"mkdir -p {' '.join(str(target.parent) for target in targets)}\n"
    return text + "".join(
        f"cat >{target} <<'END'\n{file.read_text()}END\n" for file, target in zip(files, targets, strict=True)
    )


def main() -> None:
    work = Path(tempfile.mkdtemp())
    root, config = work / "root", work / "config.toml"
    config.write_text(
        f'[cluster]\napi-server = "https://api.example.test"\nca-data = """{Cert.authority().path.read_text()}"""\n'
        'bootstrap-token = "abcdef.0123456789abcdef"\n[kubelet]\nversion = "1.34.3"\n'
    )
    (work / "user-data").write_text(nodestrap("config", "user-data", config).stdout)

    def clean() -> None:
        shutil.rmtree(root, ignore_errors=True)
        root.mkdir()
        os.sync()

    def serve(delay: str) -> list[str | Path]:
        return ["simulate", "spot", "--delay", delay, "--user-data", work / "user-data"]

    # Nothing listens at the EC2 API's address, so a call to it would fail the run.
    with spawn_nodestrap(*serve("1ms")) as simulator:
        simulator.wait_for_port(1338)
        nodestrap("apply", "--config", config, "--root", work / "made")
        (work / "script").write_text(script(work / "made", root))
        apply: list[str | Path] = [BINARY, "apply", "--config", config, "--root", root]
        costs = compare({"nodestrap": apply, "shell and curl": ["bash", work / "script"]}, 30, clean)
    with spawn_nodestrap(*serve("500ms")) as simulator:
        simulator.wait_for_port(1338)
        slow = compare({"from user data": [BINARY, "apply", "--root", root]}, 2, clean)["from user data"]

    ours, trips = costs["nodestrap"], int(slow.seconds / 0.5)
    ratio = costs["shell and curl"].seconds / ours.seconds
    print(f"First apply: {hardware()}\n")
    print(table(["", "Time", "Peak memory"], ([name, *cost.cells()] for name, cost in costs.items())))
    targets = [
        ["At most 3 metadata round trips in sequence, and no EC2 call", str(trips), met(trips <= 3)],
        ["At most 16 MiB", f"{ours.mib:.1f} MiB", met(ours.mib <= 16)],
        ["5 times faster than the script", f"{ratio:.1f} times", met(ratio >= 5)],
    ]
    print(table(["Target", "Figure", ""], targets))


if __name__ == "__main__":
    main()
