#!/usr/bin/env python3
"""Check the dependencies' licences, sources and cryptography, and print them as a CycloneDX SBOM.

Usage: cargo metadata --locked --format-version 1 --filter-platform TRIPLE | sbom.py Cargo.lock
"""

import json
import os
import re
import sys
import tomllib
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

Json = dict[str, Any]

LICENCES = {"0BSD", "Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "ISC", "MIT", "Unicode-3.0", "Zlib"}
# ring is the one provider. openssl-probe only looks for CA files, and links nothing.
OTHER_CRYPTOGRAPHY = re.compile(r"aws-lc-.*|boring(-sys)?|mbedtls.*|native-tls|openssl(-sys|-src)?|s2n-tls.*")
CRATES_IO = "registry+https://github.com/rust-lang/crates.io-index"


def licence(package: Json) -> str:
    """As an SPDX expression. Older crates write OR as a slash."""
    return re.sub(r"\s*/\s*", " OR ", package["license"] or "NOASSERTION")


def is_allowed(expression: str) -> bool:
    """An exception (WITH) only grants more, so the licence before it decides."""
    expression = re.sub(r" WITH [^ ()]+", "", expression)
    while group := re.search(r"\(([^()]*)\)", expression):
        expression = expression.replace(group[0], "MIT" if is_allowed(group[1]) else "NOASSERTION")
    return any(set(choice.split(" AND ")) <= LICENCES for choice in expression.split(" OR "))


def graph(metadata: Json) -> dict[str, list[str]]:
    """What the program is built from, each with its direct dependencies. Those of the tests are left out."""
    nodes = {node["id"]: node["deps"] for node in metadata["resolve"]["nodes"]}
    found: dict[str, list[str]] = {}
    pending = [metadata["resolve"]["root"]]
    while pending:
        if (key := pending.pop()) not in found:
            found[key] = [dep["pkg"] for dep in nodes[key] if any(use["kind"] != "dev" for use in dep["dep_kinds"])]
            pending += found[key]
    return found


def faults(package: Json) -> Iterator[str]:
    if not is_allowed(licence(package)):
        yield f"its licence, {licence(package)}, is not on the allow-list"
    if OTHER_CRYPTOGRAPHY.fullmatch(package["name"]):
        yield "it is a second crypto provider beside ring"
    if package["source"] != CRATES_IO:
        yield "it is not from crates.io"


def purl(package: Json) -> str:
    return f"pkg:cargo/{package['name']}@{quote(package['version'])}"


def component(package: Json, kind: str, checksum: str | None = None) -> Json:
    return {
        "type": kind,
        "bom-ref": purl(package),
        "name": package["name"],
        "version": package["version"],
        "purl": purl(package),
        "licenses": [{"expression": licence(package)}],
        **({"hashes": [{"alg": "SHA-256", "content": checksum}]} if checksum else {}),
    }


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    locked = tomllib.loads(Path(sys.argv[1]).read_text())["package"]
    checksums = {purl(package): package.get("checksum") for package in locked}
    metadata = json.load(sys.stdin)
    edges = graph(metadata)
    packages = {package["id"]: package for package in metadata["packages"] if package["id"] in edges}
    root = packages[metadata["resolve"]["root"]]
    crates = sorted((package for package in packages.values() if package is not root), key=purl)
    if found := [f"{crate['name']} {crate['version']}: {fault}" for crate in crates for fault in faults(crate)]:
        sys.exit("\n".join(found))

    about: Json = {"component": component(root, "application")}
    if epoch := os.environ.get("SOURCE_DATE_EPOCH"):
        about["timestamp"] = f"{datetime.fromtimestamp(int(epoch), UTC):%Y-%m-%dT%H:%M:%SZ}"
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": about,
        "components": [component(crate, "library", checksums[purl(crate)]) for crate in crates],
        "dependencies": [
            {"ref": purl(package), "dependsOn": sorted({purl(packages[key]) for key in edges[package["id"]]})}
            for package in (root, *crates)
        ],
    }
    print(json.dumps(document, indent=2))


if __name__ == "__main__":
    main()
