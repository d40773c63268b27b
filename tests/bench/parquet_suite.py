"""Typed Parquet with zstd, beside DuckDB, ClickHouse and Polars."""

from functools import partial
from pathlib import Path

import duckdb
from core_suite import Side, geometric_mean, peer, table_of, workload
from harness import Bench, Measure, Row, summary, timed

WORKLOADS = ["messages-lines", "orders-lines"]
PEERS = ["duckdb-parquet", "clickhouse-parquet"]


def convert(bench: Bench, work: Path) -> Measure:
    """The schema gives the types, so every record is also validated, which the peers do not do."""
    source, output = next((work / "raw").iterdir()), bench.fresh("ours") / "table.parquet"
    schema = ["--schema", str(work / "schema.json")]
    return timed([bench.silversmith, "convert", source, "-o", output, *table_of(work), *schema])


def differing_rows(ours: Path, theirs: Path) -> int:
    queries = [f"SELECT count(*) FROM (FROM '{a}' EXCEPT ALL FROM '{b}')" for a, b in [(ours, theirs), (theirs, ours)]]
    return sum(int(duckdb.connect().execute(query).fetchall()[0][0]) for query in queries)


def run(bench: Bench) -> list[Row]:
    rows = []
    for name in WORKLOADS:
        work = workload(bench, name)
        sides: dict[str, Side] = {"ours": partial(convert, bench, work)}
        sides |= {other: partial(peer, bench, other, work) for other in PEERS}
        if name == "orders-lines":
            sides["polars-parquet"] = partial(peer, bench, "polars-parquet", work)
        rounds = [{side: once() for side, once in sides.items()} for _ in range(bench.repeats)]
        times = {side: summary([measures[side] for measures in rounds]) for side in sides}
        files = {side: bench.outputs / side / "table.parquet" for side in sides}
        if differing_rows(files["ours"], files["duckdb-parquet"]):
            raise RuntimeError(f"{name}: DuckDB wrote other rows")
        best = min(times.keys() - {"ours"}, key=lambda other: times[other].seconds)
        sizes = ", ".join(
            f"{side.removesuffix('-parquet')} {files[side].stat().st_size / 1e6:.1f} MB" for side in sides
        )
        against = best.removesuffix("-parquet")
        rows.append(Row(f"convert {name} to Parquet", times["ours"], against, times[best], None, 128, sizes))
    return [*rows, geometric_mean("convert to Parquet, geometric mean", rows, 2)]
