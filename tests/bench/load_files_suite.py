"""`load` of many small CSVs into PostgreSQL, and `load` with nothing to do, against one CSV with the same rows."""

import os
from pathlib import Path

from harness import Bench, Measure, Row, timed
from load_suite import CONFIGURATION, Server, write_orders

ROWS_PER_FILE = 100


def write_in_pieces(folder: Path, whole: Path) -> None:
    lines = whole.read_bytes().splitlines(keepends=True)
    for start in range(0, len(lines), ROWS_PER_FILE):
        (folder / f"{start:08}.jsonl").write_bytes(b"".join(lines[start : start + ROWS_PER_FILE]))


def compare(bench: Bench, server: Server, files: int, key: str) -> list[Row]:
    whole = bench.input("load-files-whole", lambda folder: write_orders(folder, files * ROWS_PER_FILE, bench.seed))
    pieces = bench.input("load-files-pieces", lambda folder: write_in_pieces(folder, whole / "orders.jsonl"))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SILVERSMITH_")}
    environment["BENCH_DB"] = server.url

    def load(folder: Path, *, afresh: bool) -> Measure:
        if afresh:
            server.reset()
        return timed([bench.silversmith, "load"], env=environment, cwd=folder)

    one, many = bench.fresh("load-one"), bench.fresh("load-many")
    for folder, uploads in [(one, whole), (many, pieces)]:
        (folder / "silversmith.toml").write_text(CONFIGURATION.format(key=key))
        timed([bench.silversmith, "run", uploads, "--out", "data"], cwd=folder)
    single = bench.median(lambda: load(one, afresh=True))
    expected = server.contents("orders")
    first = bench.median(lambda: load(many, afresh=True))
    idle = bench.median(lambda: load(many, afresh=False))
    if server.contents("orders") != expected:
        raise RuntimeError("many files left other rows than one file")
    work = f"load, {files:,} files of {ROWS_PER_FILE} rows, PostgreSQL{'' if key == '[]' else ', with a key'}"
    against = "one file with the same rows"
    return [
        Row(work, first, against, single, 1 / 2, most_mb=64),
        Row(f"{work}, nothing new", idle, against, single, 1 / 0.3, most_mb=64),
    ]


def run(bench: Bench) -> list[Row]:
    server = Server("PostgreSQL", os.environ["SILVERSMITH_TEST_POSTGRES"])
    rows = [row for key in ["[]", '["id"]'] for row in compare(bench, server, bench.scaled(3000), key)]
    server.drop()
    return rows
