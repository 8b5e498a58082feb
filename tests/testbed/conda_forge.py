"""Install packages from conda-forge in a directory, on a machine that has no conda."""

import argparse
import asyncio
import os
from pathlib import Path

from rattler import MatchSpec, VirtualPackage, install, solve


async def create(prefix: Path, specs: list[MatchSpec], *, with_dependencies: bool) -> None:
    # Virtual packages describe this machine, so that the solver picks builds that run on its glibc.
    machine = VirtualPackage.detect()
    # A channel can name related channels, which the solver would otherwise take packages from too.
    records = await solve(["conda-forge"], specs, virtual_packages=machine, channel_relations="disabled")
    if not with_dependencies:
        records = [record for record in records if any(spec.matches(record) for spec in specs)]
    await install(records, prefix, show_progress=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-deps", action="store_true", help="install only the packages that are named")
    parser.add_argument("prefix", type=Path, help="the programs land in PREFIX/bin")
    parser.add_argument("specs", nargs="+", type=MatchSpec, metavar="spec", help="such as etcd or kubernetes-node=1.34")
    arguments = parser.parse_args()
    asyncio.run(create(arguments.prefix.resolve(), arguments.specs, with_dependencies=not arguments.no_deps))
    # rattler's threads can outlive the call, and then abort the interpreter as it shuts down. So skip the shutdown.
    os._exit(0)


if __name__ == "__main__":
    main()
