#!/usr/bin/env python3
"""Follows the manual as a reader would: `guides.py PATH/TO/silversmith PAGE.md...`.

Each page gets one shell, in a folder that holds only copies of `examples` and `events`. Its blocks are taken in order:

  ```console                  `$ ` starts a command, which goes on after a final backslash. The other lines are what it
                              must print, on either stream; `...` stands for any text. Show a status with `echo $?`.
  ```toml title="PATH"        The block, in any language, is saved as the file PATH.

Other blocks, such as ```sh, are not run. Jobs that a page starts with `&` are ended with it. `sqlite3 FILE SQL` works
without that program, in its default output mode. A page that reads `$DATABASE_URL` gets a new PostgreSQL database.
"""

import os
import re
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

REPOSITORY = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
SEPARATOR = "\x1e"
PRELUDE = r"""
sqlite3() { python3 -c 'import sqlite3, sys
for row in sqlite3.connect(sys.argv[1], isolation_level=None).execute(sys.argv[2]):
    print(*("" if cell is None else cell for cell in row), sep="|")' "$@"; }
cargo() { silversmith "${@:2}"; }  # cargo try
separate() { local status=$?; printf '\036'; return $status; }
"""


def steps(page: str) -> Iterator[tuple[str, str]]:
    """Each command, with what it must print."""
    for language, path, text in BLOCK.findall(page):
        if path:
            yield (
                f"mkdir -p {shlex.quote(str(Path(path).parent))}; printf %s {shlex.quote(text)} > {shlex.quote(path)}",
                "",
            )
        elif language == "console":
            yield from COMMAND.findall(text)


def matches(expected: str, printed: str) -> bool:
    def tidy(text: str) -> str:
        return "\n".join(line.rstrip() for line in text.strip().splitlines())

    return re.fullmatch(".*".join(map(re.escape, tidy(expected).split("..."))), tidy(printed), re.DOTALL) is not None


@contextmanager
def database(page: str) -> Iterator[dict[str, str]]:
    if "DATABASE_URL" not in page:
        yield {}
        return
    server, programs = os.environ["SILVERSMITH_TEST_POSTGRES"], os.environ["SILVERSMITH_TEST_PROGRAMS"]
    name = f"guide{secrets.token_hex(6)}"
    subprocess.run([f"{programs}/psql", "-Xq", server, "-c", f"CREATE DATABASE {name}"], check=True)
    try:
        url = urlsplit(server)._replace(path=f"/{name}").geturl()
        yield {"DATABASE_URL": url, "PATH": f"{os.environ['PATH']}:{programs}"}
    finally:
        subprocess.run([f"{programs}/psql", "-Xq", server, "-c", f"DROP DATABASE {name} WITH (FORCE)"], check=True)


def run(binary: Path, commands: list[str], folder: Path, settings: dict[str, str]) -> list[str]:
    for name in ["examples", "events"]:
        shutil.copytree(REPOSITORY / name, folder / "work" / name, ignore=shutil.ignore_patterns("data"))
    (folder / "silversmith").symlink_to(binary)
    env = {name: value for name, value in os.environ.items() if not name.startswith(("SILVERSMITH_", "AWS_", "AZURE_"))}
    env |= settings | {"LC_ALL": "C.UTF-8", "AWS_EC2_METADATA_DISABLED": "true"}
    env["PATH"] = f"{folder}:{env['PATH']}"
    script = PRELUDE + "".join(f"{command}\nseparate\n" for command in commands)
    with (folder / "printed").open("w") as out:
        shell = subprocess.Popen(
            ["bash", "-c", script],
            cwd=folder / "work",
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=out,
            start_new_session=True,
        )
        with suppress(subprocess.TimeoutExpired):
            shell.wait(180)
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    return (folder / "printed").read_text(errors="replace").split(SEPARATOR)[:-1]


def main() -> int:
    binary, passed, failed = Path(sys.argv[1]).resolve(), 0, 0
    for path in sys.argv[2:]:
        page = Path(path).read_text()
        expected = list(steps(page))
        with tempfile.TemporaryDirectory() as folder, database(page) as settings:
            printed = run(binary, [command for command, _ in expected], Path(folder), settings)
        for index, (command, output) in enumerate(expected):
            got = printed[index] if index < len(printed) else None
            if got is not None and matches(output, got):
                passed += 1
            else:
                failed += 1
                print(f"{path}: $ {command}\nshould print:\n{output}but {'did not end' if got is None else 'printed:'}")
                print(got or "")
    print(f"{passed} passed, {failed} failed")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
