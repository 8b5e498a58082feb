"""Packages of the binary under test."""

import functools
import tomllib

from testbed import REPOSITORY, run
from testbed.machine import product_files
from testbed.paths import scratch

VERSION = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["workspace"]["package"]["version"]
STAMP = 1_700_000_000  # 2023-11-14T22:13:20Z


def assemble(kind, version=VERSION, *, binary=None, repository=REPOSITORY):
    out = scratch("package")
    env = {"NODESTRAP_LEVEL": "1", "NODESTRAP_VERSION": version, "SOURCE_DATE_EPOCH": str(STAMP)}
    binary = binary or product_files()["/usr/bin/nodestrap"]
    run(repository / "packaging/assemble", binary, "amd64", out, kind, env=env, timeout=600)
    (made,) = out.iterdir()
    return made


package = functools.cache(assemble)
