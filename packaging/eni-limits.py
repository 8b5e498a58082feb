#!/usr/bin/env python3
"""Print src/cloud/aws/eni-limits.txt from `aws ec2 describe-instance-types` JSON on standard input."""

import json
import sys
from collections import defaultdict


def main() -> None:
    families: dict[str, list[str]] = defaultdict(list)
    for info in sorted(json.load(sys.stdin)["InstanceTypes"], key=lambda info: info["InstanceType"]):
        network = info["NetworkInfo"]
        card = next(c for c in network["NetworkCards"] if c["NetworkCardIndex"] == network["DefaultNetworkCardIndex"])
        family, size = info["InstanceType"].split(".", 1)
        families[family].append(f"{size}:{card['MaximumNetworkInterfaces']}:{network['Ipv4AddressesPerInterface']}")
    print("# Made by packaging/eni-limits.py. A family, then size:interfaces:addresses for each of its types.")
    for family, sizes in families.items():
        print(family, *sizes)


if __name__ == "__main__":
    main()
