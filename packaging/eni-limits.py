#!/usr/bin/env python3
"""Print src/cloud/aws/eni-limits.txt, renewed from `aws ec2 describe-instance-types` JSON on standard input.

A type that the input lacks keeps its figures, because no region lists every type, and AWS stops listing old ones that
still run. So the table is read too: write to another file, and move that into place.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

TABLE = Path(__file__).resolve().parents[1] / "src/cloud/aws/eni-limits.txt"
HEADER = "# Made by packaging/eni-limits.py. A family, then size:interfaces:addresses for each of its types."


def read_table() -> dict[str, str]:
    """`interfaces:addresses` by instance type."""
    figures = {}
    for line in TABLE.read_text().splitlines()[1:]:
        family, *entries = line.split()
        for entry in entries:
            size, limits = entry.split(":", 1)
            figures[f"{family}.{size}"] = limits
    return figures


def main() -> None:
    figures = read_table()
    if not figures:
        sys.exit(f"{TABLE} is empty; restore it, and send the output to another file")
    for info in json.load(sys.stdin)["InstanceTypes"]:
        network = info["NetworkInfo"]
        card = next(c for c in network["NetworkCards"] if c["NetworkCardIndex"] == network["DefaultNetworkCardIndex"])
        figures[info["InstanceType"]] = f"{card['MaximumNetworkInterfaces']}:{network['Ipv4AddressesPerInterface']}"

    families: dict[str, list[str]] = defaultdict(list)
    for name, limits in sorted(figures.items()):
        family, size = name.split(".", 1)
        families[family].append(f"{size}:{limits}")
    print(HEADER)
    for family, sizes in families.items():
        print(family, *sizes)


if __name__ == "__main__":
    main()
