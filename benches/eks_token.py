"""`token` beside `aws eks get-token`, both with credentials in the environment."""

from measure import hardware, met, table
from timing import compare

from testbed import BINARY

CLUSTER = ["--cluster-name", "demo", "--region", "us-east-1"]


def main() -> None:
    costs = compare(
        {"nodestrap": [BINARY, "token", *CLUSTER], "AWS CLI": ["/usr/bin/aws", "eks", "get-token", *CLUSTER]}, 7
    )
    ours, peer = costs.values()
    speed, share = peer.seconds / ours.seconds, ours.mib / peer.mib
    print(f"EKS token: {hardware()}\n")
    print(table(["", "Time", "Peak memory"], ([name, *cost.cells()] for name, cost in costs.items())))
    targets = [
        ["50 times faster", f"{speed:.0f} times", met(speed >= 50)],
        ["A fifth of the memory", f"{share:.2f}", met(share <= 0.2)],
    ]
    print(table(["Target", "Figure", ""], targets))


if __name__ == "__main__":
    main()
