"""Installs the pinned Python tools and the test servers into a cache outside the checkout."""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

REQUIREMENTS = Path(__file__).with_name("requirements.txt")
# PostgreSQL 18 stopped ending a COPY at a line `\.`, so an older server is the harder test.
SERVER_PACKAGES = ["seaweedfs=4.18", "mysql-server=9.6", "mysql-client=9.6", "postgresql=17", "openssl=3"]
if sys.platform == "linux":
    SERVER_PACKAGES.append("strace")
AZURE_PACKAGES = ["bicep=0.29.47", "nodejs=22"]
AZURITE = "azurite@3.37.0"


def cache() -> Path:
    if chosen := os.environ.get("SILVERSMITH_TEST_CACHE"):
        return Path(chosen).resolve()
    if os.geteuid() == 0:
        # PostgreSQL refuses to run as root, and no other user can reach root's home.
        return Path("/var/cache/silversmith-tests")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "silversmith-tests"


def installed(name: str, recipe: str, install: Callable[[Path], None]) -> Path:
    """The `bin` folder of environment `name`, made anew unless it was completed from the same recipe."""
    prefix = cache() / name
    stamp = prefix / "recipe"
    cache().mkdir(parents=True, exist_ok=True)
    with (cache() / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (stamp.exists() and stamp.read_text() == recipe):
            print(f"Installing the {name} into {prefix}", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            install(prefix)
            stamp.write_text(recipe)
    return prefix / "bin"


def tools() -> Path:
    def install(prefix: Path) -> None:
        subprocess.run([sys.executable, "-m", "venv", prefix], check=True, stdout=sys.stderr)
        pip = [f"{prefix}/bin/pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"]
        subprocess.run([*pip, "-r", str(REQUIREMENTS)], check=True, stdout=sys.stderr)

    return installed("tools", sys.version + REQUIREMENTS.read_text(), install)


def from_conda_forge(prefix: Path, packages: list[str]) -> None:
    client = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
    if client is None:
        sys.exit(
            "The test servers come from conda-forge: put micromamba, mamba or conda on PATH "
            "(for example `brew install micromamba`), then run this again.\n"
            "`cargo test` runs every test that needs no server."
        )
    create = [client, "create", "--yes", "--quiet", "--prefix", str(prefix), "--override-channels"]
    subprocess.run([*create, "--channel", "conda-forge", *packages], check=True, stdout=sys.stderr)


def servers() -> Path:
    return installed("servers", " ".join(SERVER_PACKAGES), lambda prefix: from_conda_forge(prefix, SERVER_PACKAGES))


def azure_tools() -> Path:
    """Bicep, and Azurite with the Node.js that runs it."""

    def install(prefix: Path) -> None:
        from_conda_forge(prefix, AZURE_PACKAGES)
        npm = [f"{prefix}/bin/npm", "install", "--global", "--prefix", str(prefix), "--ignore-scripts", "--silent"]
        with_node = os.environ | {"PATH": f"{prefix}/bin{os.pathsep}{os.environ['PATH']}"}
        subprocess.run([*npm, "--no-audit", "--no-fund", AZURITE], check=True, stdout=sys.stderr, env=with_node)

    return installed("azure-tools", " ".join([*AZURE_PACKAGES, AZURITE]), install)
