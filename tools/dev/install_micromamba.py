"""Installs micromamba from conda-forge into the given folder, on a machine with no conda client."""

import asyncio
import os
import sys

import rattler


async def install(prefix: str) -> None:
    records = await rattler.solve(["conda-forge"], ["micromamba"], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1]))
    # Rattler's worker threads can crash the interpreter while it shuts down, which would look like a failure.
    os._exit(0)
