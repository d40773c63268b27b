"""Checks the zips that `make package` built: `check_package.py FOLDER FUNCTION...`, where `azure` is the Azure app."""

import json
import re
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

# That of provided.al2023. Flex Consumption's is no older.
NEWEST_GLIBC = (2, 34)
# Lambda takes 50 MB. This lower limit notices a dependency that would slow the cold start.
LARGEST_INGEST_ZIP = 14_000_000
# A stripped binary still holds the source paths of the crates that it links, for their panic messages.
DATABASE_DRIVERS = (b"/tokio-postgres-", b"/mysql_async-", b"/tiberius-")
SDKS = {"AWS": b"/aws-smithy-runtime-", "Azure": b"/azure_core-"}


def problems(function: str, folder: Path) -> Iterator[str]:
    cloud = "Azure" if function == "azure" else "AWS"
    package = folder / ("azure.zip" if cloud == "Azure" else f"{function}/bootstrap.zip")
    with zipfile.ZipFile(package) as archive:
        name = "bootstrap"
        if cloud == "Azure":
            name = json.loads(archive.read("host.json"))["customHandler"]["description"]["defaultExecutablePath"]
        binary, is_executable = archive.read(name), archive.getinfo(name).external_attr >> 16 & 0o111
    size = package.stat().st_size
    glibc = max((int(major), int(minor)) for major, minor in re.findall(rb"GLIBC_(\d+)\.(\d+)", binary))
    drivers = [driver for driver in DATABASE_DRIVERS if driver in binary]
    sdks = [sdk for sdk, mark in SDKS.items() if mark in binary]
    print(f"{package}: {size / 1e6:.1f} MB, glibc {glibc[0]}.{glibc[1]}, {len(drivers)} database drivers")

    if not is_executable:
        yield f"{name} is not executable in {package}"
    if glibc > NEWEST_GLIBC:
        yield f"{function} needs a newer glibc than its host has"
    if sdks != [cloud]:
        yield f"{function} must link the SDK of {cloud} alone, but links {sdks}"
    if len(drivers) != (len(DATABASE_DRIVERS) if function in ("load", "azure") else 0):
        yield f"{function} links {len(drivers)} database drivers: what loads must have all, and the others none"
    if function == "ingest" and size >= LARGEST_INGEST_ZIP:
        yield f"ingest must zip to under {LARGEST_INGEST_ZIP / 1e6:.0f} MB"


if __name__ == "__main__":
    folder, *functions = sys.argv[1:]
    sys.exit("\n".join(problem for name in functions for problem in problems(name, Path(folder))) or None)
