"""The labeler on a large cluster: a real API server, the shipped role, and a stand-in for EC2."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

from measure import Memory, cpu_seconds, hardware, met, table

from testbed import REPOSITORY, ControlPlane, spawn_nodestrap, wait_for
from testbed.aws_api import AwsApi

NODES = 5000
# A kubelet reports up to 50 images, which are most of a Node's size.
IMAGES = [{"names": [f"registry.example.test/app-{n}@sha256:{n:064x}"], "sizeBytes": 10**8} for n in range(50)]


def add_node(plane: ControlPlane, aws: AwsApi, index: int) -> None:
    instance = f"i-{index:017x}"
    aws.instances[instance] = "spot" if index % 10 else "scheduled"
    node = {
        "metadata": {"name": instance, "labels": {f"example.test/label-{n}": "value" for n in range(12)}},
        "spec": {"providerID": f"aws:///us-east-1a/{instance}"},
        "status": {"images": IMAGES},
    }
    plane.admin.post("/api/v1/nodes", node)


def count_without(plane: ControlPlane, *roles: str) -> int:
    selector = ",".join(f"!node-role.kubernetes.io/{role}" for role in roles)
    return len(plane.admin.get(f"/api/v1/nodes?labelSelector={selector}")["items"])


def main() -> None:
    with ControlPlane(controllers=["serviceaccount"]) as plane, AwsApi() as aws:
        plane.kubectl("apply", "-f", REPOSITORY / "examples/labeler/rbac.yaml")
        cert, kubeconfig = plane.ca.issue("nodestrap-labeler"), plane.dir / "labeler.kubeconfig"
        plane.kubeconfig(cert, kubeconfig)
        wait_for("the role", lambda: plane.client(cert).get("/api/v1/nodes"))
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda index: add_node(plane, aws, index), range(NODES)))

        start = time.monotonic()
        with spawn_nodestrap("labeler", "--kubeconfig", kubeconfig) as labeler:
            # The kernel keeps no peak of anonymous memory, so it is sampled while the labeler works.
            samples: list[Memory] = []

            def sample_until_done() -> bool:
                samples.append(Memory.of(labeler.pid))
                counts = re.findall(r"Nodes labelled: (\d+)", labeler.output())
                return sum(map(int, counts)) >= NODES

            labeler.wait_for("the labels", sample_until_done, 900, 0.02)
            seconds = time.monotonic() - start
            cpu = cpu_seconds(labeler.pid)
            missed = count_without(plane, "spot-worker", "scheduled-worker")
            scheduled = count_without(plane, "spot-worker")
            anonymous = max(sample.anonymous for sample in samples)
            resident = Memory.of(labeler.pid).peak_resident
            calls = len(aws.made("DescribeInstances"))

    rows = [
        ("Nodes labelled", f"{NODES - missed:,}", f"{NODES:,}", met((missed, scheduled) == (0, NODES // 10))),
        ("DescribeInstances calls", calls, "at most 50", met(calls <= 50)),
        ("Peak anonymous memory, sampled", f"{anonymous:.1f} MiB", "at most 64 MiB", met(anonymous <= 64)),
        ("Peak resident size", f"{resident:.1f} MiB", "", ""),
        ("Time from start", f"{seconds:.1f} s, with {cpu:.1f} s of the labeler's own CPU", "", ""),
    ]
    print(f"## Labeler\n\n{hardware()}\n")
    print(table(["Measure", "Figure", "Target", "Result"], rows))


if __name__ == "__main__":
    main()
