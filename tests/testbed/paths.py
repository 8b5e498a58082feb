"""Where things are, and the checks that they are there."""

import os
import socket
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("NODESTRAP", REPOSITORY / "target/debug/nodestrap"))
TESTBED = Path(os.environ.get("NODESTRAP_TESTBED", "/var/tmp/nodestrap-testbed"))
BUSYBOX_ARCHIVE = TESTBED / "guest/root/opt/busybox.tar"
KUBELET_ARCHIVE = TESTBED / "guest/root/opt/kubelet.tar"
BUSYBOX_IMAGE = "testbed.invalid/busybox:1"  # already in the guest's containerd
HOST_FROM_GUEST = "10.0.2.2"  # our loopback, as the guest sees it
# These keep nodestrap from the clouds' real addresses. The first also makes it take the machine for one of AWS's.
ENDPOINT_VARIABLES = ("AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_ENDPOINT_URL", "NODESTRAP_METADATA_ENDPOINT")


def require_isolation() -> None:
    """Refuse to go on where anything but loopback could be reached."""
    interfaces = [name for _, name in socket.if_nameindex()]
    endpoints = [os.environ.get(name, "") for name in ENDPOINT_VARIABLES]
    local = all(endpoint.startswith("http://127.0.0.1:") for endpoint in endpoints)
    if interfaces != ["lo"] or not local or "NODESTRAP_CGROUP" not in os.environ:
        raise RuntimeError("not in the test bed's network namespace: use `tests/testbed/run COMMAND`")


def require(path: Path, remedy: str) -> Path:
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing: run `{remedy}`")
    return path


def scratch(name: str) -> Path:
    """A new directory that `run` removes after a success and keeps after a failure."""
    return Path(tempfile.mkdtemp(prefix=f"{name}-"))
