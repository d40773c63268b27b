"""Runs the `silversmith` command that this package installs, and returns its summaries.

    >>> import silversmith
    >>> silversmith.run("exports", load=True).summary["accepted"]
    3

A keyword is the command's option of that name: `dry_run=True` is `--dry-run`, a list repeats the option, and a dict
gives `NAME=VALUE` for each item. Add `_` to a Python keyword, as in `for_="database"`.
"""

import json
import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import files, version
from itertools import islice
from pathlib import Path
from typing import Any

__all__ = ["Command", "Error", "Failed", "Rejected", "Result", "executable"]
__all__ += [
    "check",
    "convert",
    "errors",
    "extract",
    "history",
    "init",
    "load",
    "merge",
    "replay",
    "run",
    "sweep",
    "sync",
]

__version__ = version("silversmith")

Text = str | os.PathLike[str]
Option = Text | bool | int | Sequence[Text] | Mapping[str, str] | None


@dataclass(frozen=True)
class Result:
    status: int
    """The exit status: 0 if everything was accepted, 1 if something was rejected, 2 if the work could not be done."""
    summary: Any
    """What `--json` printed. None if the command stopped before it had a summary."""
    messages: str
    """What the command wrote to standard error."""


class Error(Exception):
    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        status = self.result.status
        if status < 0:
            return f"the command was killed by signal {-status}"
        causes = "; ".join(islice(_causes(self.result.summary), 5))
        return causes or self.result.messages.strip() or f"the command ended with status {status}"


def _causes(summary: Any) -> Iterator[str]:
    """The failures and rejections that a summary names, at whatever depth."""
    if isinstance(summary, list):
        for part in summary:
            yield from _causes(part)
    if not isinstance(summary, dict) or summary.get("level", "error") != "error":
        return
    yield from (error for error in summary.get("errors") or [] if isinstance(error, str))
    if isinstance(said := summary.get("message") or summary.get("error"), str):
        place = summary.get("key") or summary.get("subject") or (summary.get("line") and f"line {summary['line']}")
        yield f"{place}: {said}" if place else said
    yield from _causes(list(summary.values()))
    if reasons := summary.get("reasons"):
        keys = summary.get("keys", {}).get("rejected", [])[:3]
        yield f"rejected: {', '.join(keys) or 'earlier files'} ({', '.join(reasons)})"
    elif isinstance(summary.get("load"), dict) and summary["load"].get("rejected"):
        yield f"the database rejected {summary['load']['rejected']} of the files"


class Rejected(Error):
    """Something was set aside, and the rest was done. `silversmith.errors()` says what and why."""


class Failed(Error):
    """The work could not be done. Nothing is lost: call again after the fix."""


def executable() -> Path:
    """The command that was installed with this module, which need not be on PATH."""
    recorded = [Path(str(file.locate())) for file in files("silversmith") or [] if file.name == "silversmith"]
    # `pip install --target` puts it beside the package, and records another place.
    for path in [Path(__file__).parents[1] / "bin/silversmith", *recorded]:
        if path.is_file():
            return path.resolve()
    raise FileNotFoundError("the silversmith package is installed without its command")


def _flags(name: str, value: Option) -> Iterator[str]:
    flag = "--" + name.rstrip("_").replace("_", "-")
    if value is True:
        yield flag
    elif isinstance(value, Mapping):
        yield from (f"{flag}={key}={item}" for key, item in value.items())
    elif isinstance(value, Sequence) and not isinstance(value, str):
        yield from (f"{flag}={os.fspath(item)}" for item in value)
    elif value is not None and value is not False:
        # For any other type, `fspath` raises TypeError.
        yield f"{flag}={value if isinstance(value, int) else os.fspath(value)}"


@dataclass(frozen=True)
class Command:
    name: str
    rejections_are_results: bool = False

    def __call__(
        self,
        *arguments: Text,
        cwd: Text | None = None,
        env: Mapping[str, str] | None = None,
        allow_rejected: bool = False,
        **options: Option,
    ) -> Result:
        """Runs the command in `cwd`, with `env` added to the environment.

        Raises `Failed` if the work could not be done, and `Rejected` if a file or record was set aside, so that a
        scheduler's task fails. With `allow_rejected`, that is a result with status 1.
        """
        flags = [flag for name, value in options.items() for flag in _flags(name, value)]
        # After `--`, a file whose name starts with a dash stays a file.
        command = [executable(), self.name, "--json", *flags, "--", *arguments]
        done = subprocess.run(
            [os.fspath(word) for word in command],
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
        )
        result = Result(
            done.returncode, json.loads(done.stdout) if done.stdout and done.returncode >= 0 else None, done.stderr
        )
        if result.status not in (0, 1):
            raise Failed(result)
        if result.status == 1 and not (allow_rejected or self.rejections_are_results):
            raise Rejected(result)
        return result


def convert(file: Text, output: Text, **options: Any) -> Result:
    """One file to one table, in the format that the extension of `output` names."""
    if os.fspath(output) == "-":
        raise ValueError("output must be a file, since standard output carries the summary")
    return Command("convert")(file, output=output, **options)


init = Command("init")
run = Command("run")
sync = Command("sync")
extract = Command("extract")
sweep = Command("sweep")
merge = Command("merge")
load = Command("load")
replay = Command("replay")
check = Command("check")
history = Command("history")
errors = Command("errors", rejections_are_results=True)
