"""One job through the command and through the Rust library, on a large file and a tiny one, beside DuckDB."""

import tomllib
from functools import partial
from pathlib import Path

from core_suite import Side, convert, peer, race, table_of, workload
from harness import HERE, Bench, Measure, Row, timed
from shapes_suite import first_lines


def library(bench: Bench, work: Path) -> Measure:
    columns = tomllib.loads((HERE / "messages.toml").read_text())["tables"]["messages"]["columns"]
    files = [next((work / "raw").iterdir()), bench.fresh("ours") / "table.csv"]
    return timed([bench.binaries / "examples/to_csv", *files, *(f"{name}={path}" for name, path in columns.items())])


def rows(bench: Bench, label: str, work: Path) -> list[Row]:
    ours: dict[str, Side] = {
        "the command": partial(convert, bench, work, table_of(work)),
        "the library": partial(library, bench, work),
    }
    times = race(bench, label, ours, {"duckdb": partial(peer, bench, "duckdb", work)})
    return [Row(f"{label} through {name}", times[name], "duckdb", times["duckdb"], most_mb=64) for name in ours]


def run(bench: Bench) -> list[Row]:
    large = workload(bench, "messages-lines")
    tiny = bench.input("messages-ten", partial(first_lines, large / "raw/data.jsonl"))
    return [*rows(bench, "messages-lines", large), *rows(bench, "ten records", tiny)]
