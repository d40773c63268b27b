"""Zips the Functions app: `package.py HANDLER_BINARY ZIP`."""

import shutil
import sys
import tempfile
from pathlib import Path

APP = Path(__file__).resolve().parents[2] / "functions/azure/app"

if __name__ == "__main__":
    binary, package = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(APP, folder, dirs_exist_ok=True)
        Path(shutil.copy(binary, Path(folder, "handler"))).chmod(0o755)
        shutil.make_archive(package.removesuffix(".zip"), "zip", folder)
