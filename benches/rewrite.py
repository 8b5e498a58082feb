"""`image rewrite` beside yq making the same change."""

import tempfile
from pathlib import Path

from measure import hardware, met, table
from timing import Command, compare

from testbed import BINARY, run

OBJECT = """---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app-{n} # a comment
spec:
  template:
    spec:
      containers:
        - name: app
          image: quay.io/team/app-{n}:v1
          args: ["--port=80"]
"""
YQ = '.spec.template.spec.containers[].image |= sub("^quay.io/", "mirror.example.test/")'


def main() -> None:
    work = Path(tempfile.mkdtemp())
    (work / "config.toml").write_text('[[images.rewrite]]\nfrom = "quay.io"\nto = "mirror.example.test"\n')
    for count in (50, 5_000, 50_000):
        (work / f"{count}.yaml").write_text("".join(OBJECT.format(n=n) for n in range(count)))

    def ours(count: int) -> Command:
        return [BINARY, "image", "rewrite", "--config", work / "config.toml", work / f"{count}.yaml"]

    if run(*ours(50)).stdout != run("yq", YQ, work / "50.yaml").stdout:
        raise SystemExit("nodestrap and yq do not make the same change")
    costs = compare({"nodestrap, 5,000 objects": ours(5_000), "nodestrap, 50,000": ours(50_000)}, 7)
    costs |= compare({"yq, 50,000": ["yq", YQ, work / "50000.yaml"]}, 1)
    small, large, peer = (cost.seconds for cost in costs.values())
    print(f"Rewriting manifests: {hardware()}\n")
    print(table(["", "Time", "Peak memory"], ([name, *cost.cells()] for name, cost in costs.items())))
    targets = [
        ["Faster than yq", f"{peer / large:.1f} times", met(large < peer)],
        ["Ten times the input in at most 12 times the time", f"{large / small:.1f} times", met(large <= 12 * small)],
    ]
    print(table(["Target", "Figure", ""], targets))


if __name__ == "__main__":
    main()
