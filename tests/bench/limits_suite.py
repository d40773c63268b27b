"""Hostile input under a cap on memory and time, and how time and memory grow with honest input."""

import gzip
import json
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, repeat
from pathlib import Path

from archives_suite import BOMBS
from core_suite import workload
from harness import HERE, Bench, Command, Measure, Row, timed

# `prlimit --data` covers the heap and thread stacks, so a run that needs more is killed and fails the suite.
CAPPED = ["timeout", "60", "prlimit", f"--data={512 << 20}"]
MB = 1_000_000
Pieces = Callable[[int], Iterable[bytes]]
BACKTRACKING = {"properties": {"a": {"pattern": "^((?=a)a|a|aa)+(?=b)"}}}

# Each input for a scale (1,000 in a full run), its schema, and the reason that it must be refused for.
HOSTILE: dict[str, tuple[Pieces, object, str]] = {
    "100 million open brackets": (lambda n: repeat(b"[" * (MB // 10), n), True, "limit"),
    "a 1 GB string": (lambda n: chain([b'{"a":"'], repeat(b"x" * MB, n + 17), [b'"}']), True, "limit"),
    "a quote that never closes": (lambda n: chain([b"['"], repeat(b"1,\n" * (MB // 3), n + 17)), True, "limit"),
    "a gzip bomb of 100 GB": (lambda n: repeat(gzip.compress(b" " * (100 * MB)), n), True, "limit"),
    "a million distinct keys": (lambda n: (b'{"k%d":1}\n' % key for key in range(1000 * n + 10_001)), True, "limit"),
    "a million bad records": (lambda n: repeat(b'{"a":1}\n' * 1000, n), {"required": ["b"]}, "schema"),
    "a pattern that backtracks": (lambda n: repeat(b'{"a":"%s"}\n' % (b"a" * 60), 1000 * n), BACKTRACKING, "limit"),
    "1e999999999 against multipleOf": (lambda n: repeat(b"[1e999999999]\n", n), {"multipleOf": 0.3}, "schema"),
}


def write(pieces: Callable[[], Iterable[bytes]], folder: Path) -> None:
    with (folder / "data.json").open("wb") as out:
        out.writelines(pieces())


def capped_run(bench: Bench, folder: Path, options: Command, status: int = 0) -> Measure:
    return timed(
        [*CAPPED, bench.silversmith, "run", folder / "data.json", "--out", bench.fresh("out"), *options], status=status
    )


def refusal(bench: Bench, name: str) -> Row:
    pieces, schema, reason = HOSTILE[name]
    folder = bench.input(name.replace(" ", "-"), partial(write, partial(pieces, bench.scaled(1000))))
    (folder / "schema.json").write_text(json.dumps(schema))
    measure = bench.median(partial(capped_run, bench, folder, ["--schema", folder / "schema.json"], 1), 3)
    report = json.loads((bench.outputs / "out/error/data.json.error.json").read_text())
    if report["reason"] != reason:
        raise RuntimeError(f"{name} was refused as {report['reason']}, not {reason}")
    return Row(f"refuse {name}", measure, note=f"reason `{reason}`")


def zip_bomb(bench: Bench, name: str) -> Row:
    bomb = bench.input(name.replace(" ", "-"), partial(BOMBS[name], bench.scaled(1000))) / "data.zip"
    command: Command = [*CAPPED, bench.silversmith, "run", bomb, "--out"]
    measure = bench.median(lambda: timed([*command, bench.fresh("out")], status=1), 3)
    report = json.loads((bench.outputs / "out/error/data.zip.error.json").read_text())
    if report["reason"] != "limit":
        raise RuntimeError(f"{name} was refused as {report['reason']}, not limit")
    return Row(f"refuse {name}", measure, most_mb=64, note="reason `limit`")


def growth(bench: Bench, name: str, pieces: Pieces, options: Command, most_mb: int | None = 64) -> Row:
    folders = [
        bench.input(f"{name.split(',')[0].replace(' ', '-')}-{n}", partial(write, partial(pieces, n))) for n in (1, 10)
    ]
    small, large = (bench.median(partial(capped_run, bench, folder, options), 3) for folder in folders)
    note = f"{large.seconds / small.seconds:.1f} times the time; a tenth peaks at {small.peak_mb:.0f} MB"
    return Row(f"run {name}", large, "a tenth of it", small, most_mb=most_mb, note=note)


def run(bench: Bench) -> list[Row]:
    lines = (workload(bench, "messages-lines") / "raw/data.jsonl").read_bytes()
    elements, size = lines.replace(b"\n", b","), f"{10 * bench.mb:,} MB"
    messages: Command = ["--config", HERE / "messages.toml", "--schema", bench.inputs / "messages-lines/schema.json"]

    def objects(tenths: int) -> Iterable[bytes]:
        return repeat(b"{%s}\n" % b",".join(b'"key %d":1' % key for key in range(10_000 * tenths)), bench.scaled(100))

    return [
        *(refusal(bench, name) for name in HOSTILE),
        *(zip_bomb(bench, name) for name in BOMBS),
        growth(bench, f"JSON Lines, {size}", lambda n: repeat(lines, n), messages),
        growth(
            bench,
            f"one array, {size}",
            lambda n: chain([b"["], repeat(elements, n - 1), [elements[:-1], b"]"]),
            messages,
        ),
        growth(bench, "large objects, 100,000 keys each", objects, ["--column=first=$['key 0']"]),
    ]
