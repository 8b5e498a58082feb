"""`nodes` beside kubectl, on a real API server with as many Nodes as Kubernetes supports."""

from concurrent.futures import ThreadPoolExecutor

from labeler import IMAGES, NODES
from measure import hardware, met, table
from timing import Command, compare

from testbed import BINARY, ControlPlane


def add_node(plane: ControlPlane, index: int) -> None:
    has_problem = index % 100 == 0
    conditions = [
        {"type": "Ready", "status": "True"},
        {"type": "NodestrapProblem", "status": str(has_problem), "reason": "disk-full" if has_problem else "NoProblem"},
    ]
    metadata = {
        "name": f"node-{index}",
        "labels": {f"example.test/label-{n}": "value" for n in range(12)},
        "annotations": {"nodestrap/version": "0.1.0", "nodestrap/generation": str(index % 5), "nodestrap/drift": "0"},
    }
    plane.admin.post("/api/v1/nodes", {"metadata": metadata, "status": {"images": IMAGES, "conditions": conditions}})


def main() -> None:
    with ControlPlane(controllers=["serviceaccount"]) as plane:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda index: add_node(plane, index), range(NODES)))
        kubeconfig = plane.dir / "operator.kubeconfig"
        plane.kubeconfig(plane.ca.issue("operator", groups=["system:masters"]), kubeconfig)
        commands: dict[str, Command] = {
            "nodestrap nodes": [BINARY, "nodes", "--kubeconfig", kubeconfig],
            "nodestrap nodes --output json": [BINARY, "nodes", "--kubeconfig", kubeconfig, "--output", "json"],
            "kubectl get nodes -o json": ["kubectl", "get", "nodes", "--kubeconfig", kubeconfig, "-o", "json"],
        }
        costs = compare(commands, 3)
    _text, ours, peer = costs.values()
    print(f"## Listing {NODES:,} Nodes\n\n{hardware()}\n")
    print(table(["", "Time", "Peak memory"], ([name, *cost.cells()] for name, cost in costs.items())))
    targets = [
        ["Faster than kubectl", f"{peer.seconds / ours.seconds:.1f} times", met(ours.seconds < peer.seconds)],
        ["A quarter of its memory", f"{ours.mib / peer.mib:.1%}", met(ours.mib <= peer.mib / 4)],
    ]
    print(table(["Target", "Figure", ""], targets))


if __name__ == "__main__":
    main()
