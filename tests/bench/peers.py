#!/usr/bin/env python3
"""Runs one peer on one workload and prints its seconds: `peers.py PEER WORKLOAD_DIR OUT_DIR`.

The time leaves out interpreter start-up and imports, in the peer's favour. Exit 3: the peer cannot read this input.
duckdb, clickhouse and polars only turn JSON into CSV: they repair nothing, validate nothing and write no silver copy.
With `-parquet` after their names, they write Parquet with zstd instead.
`python` does the whole job with the fastest Python libraries, one process a core; `naive` with the usual ones.
Needs: pip install duckdb chdb polars orjson jsonschema-rs jsonschema
"""

import ast
import csv
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from multiprocessing import Pool
from pathlib import Path
from typing import Any

CORES = len(os.sched_getaffinity(0))
Job = Callable[[Path, str, Path], None]


def only_strict_json(work: Path) -> tuple[Path, str]:
    """The input file and the kind of its records, for a peer that reads nothing but strict UTF-8 JSON."""
    kind, form = work.name.split("-")
    if form in ("quoted", "utf16", "small"):
        sys.exit(3)
    return next((work / "raw").iterdir()), kind


def flat_fields(source: Path) -> list[str]:
    """The fields of a workload whose records all have the same ones, and no nesting."""
    with source.open(encoding="utf-8") as lines:
        return list(json.loads(next(lines)))


def duckdb_peer() -> Job:
    import duckdb

    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    db.execute("SET enable_progress_bar = false")
    queries = {
        "messages": """SELECT type, subtype, ts, "user", text, attachments, files->>'$[0].id' AS file_id, files, bot_id,
            username, thread_ts, reply_count, replies FROM read_json('%s', columns={type:'VARCHAR', subtype:'VARCHAR',
            ts:'VARCHAR', "user":'VARCHAR', text:'VARCHAR', attachments:'JSON', files:'JSON', bot_id:'VARCHAR',
            username:'VARCHAR', thread_ts:'VARCHAR', reply_count:'BIGINT', replies:'JSON'})""",
        "orders": """SELECT id, placed, paid, note, customer.id AS customer_id, customer.address.city,
            customer.address.zip, unnest(if(len(lines) = 0, [NULL], lines), recursive := true)
            FROM read_json('%s', columns={id:'BIGINT',
            placed:'VARCHAR', paid:'BOOLEAN', note:'VARCHAR', lines:'STRUCT(sku VARCHAR, qty BIGINT, price DOUBLE)[]',
            customer:'STRUCT(id VARCHAR, address STRUCT(city VARCHAR, zip VARCHAR))'})""",
    }

    def run(work: Path, peer: str, out: Path) -> None:
        source, kind = only_strict_json(work)
        if kind in queries:
            query = queries[kind] % source
        else:
            columns = ", ".join(f"{field}:'VARCHAR'" for field in flat_fields(source))
            query = f"SELECT * FROM read_json('{source}', columns={{{columns}}})"
        if work.name.endswith("-envelope"):
            select, reader = query.split("FROM read_json(")
            fields = reader.split("columns={")[1].removesuffix("})").replace(":'", " ").replace("'", "")
            query = f"""{select} FROM (SELECT record.* FROM (SELECT unnest(data) AS record FROM read_json('{source}',
                maximum_object_size={source.stat().st_size + 1}, columns={{data:'STRUCT({fields})[]'}})))"""
        target = "parquet' (COMPRESSION zstd)" if peer.endswith("-parquet") else "csv' (HEADER)"
        db.execute(f"COPY ({query}) TO '{out}/table.{target}")

    return run


def clickhouse_peer() -> Job:
    import chdb

    chdb.query("SELECT 1")
    queries = {
        "messages": """SELECT type, subtype, ts, user, text, attachments, JSONExtractString(files, 1, 'id') AS file_id,
            files, bot_id, username, thread_ts, reply_count, replies
            FROM file('%s', JSONEachRow, 'type String, subtype String,
            ts String, user String, text String, attachments String, files String, bot_id String, username String,
            thread_ts String, reply_count Nullable(Int64), replies String')""",
        "orders": """SELECT id, placed, paid, note, customer.id, customer.address.city, customer.address.zip, line.sku,
            line.qty, line.price
            FROM file('%s', JSONEachRow, 'id Int64, placed String, paid Bool, note Nullable(String),
            customer Tuple(id String, address Tuple(city String, zip String)),
            lines Array(Tuple(sku String, qty Int64, price Float64))') LEFT ARRAY JOIN lines AS line""",
    }

    def run(work: Path, peer: str, out: Path) -> None:
        if work.name.endswith("-envelope"):  # this query takes it for one row
            sys.exit(3)
        source, kind = only_strict_json(work)
        if kind in queries:
            query = queries[kind] % source
        else:
            columns = ", ".join(f"{field} String" for field in flat_fields(source))
            query = f"SELECT * FROM file('{source}', JSONEachRow, '{columns}')"
        parquet = "parquet' TRUNCATE FORMAT Parquet SETTINGS output_format_parquet_compression_method = 'zstd'"
        target = parquet if peer.endswith("-parquet") else "csv' TRUNCATE FORMAT CSVWithNames"
        chdb.query(f"{query} INTO OUTFILE '{out}/table.{target}")

    return run


def polars_peer() -> Job:
    import polars as pl

    def run(work: Path, peer: str, out: Path) -> None:
        source, kind = only_strict_json(work)
        if kind == "messages":  # it cannot keep a nested value as JSON text
            sys.exit(3)
        if kind == "orders":
            frame = orders(source)
        else:
            frame = pl.scan_ndjson(source, schema=dict.fromkeys(flat_fields(source), pl.String))
        if peer.endswith("-parquet"):
            frame.sink_parquet(out / "table.parquet", compression="zstd")
        else:
            frame.sink_csv(out / "table.csv")

    def orders(source: Path) -> pl.LazyFrame:
        address = pl.Struct({"city": pl.String, "zip": pl.String})
        schema = {
            "id": pl.Int64,
            "placed": pl.String,
            "paid": pl.Boolean,
            "note": pl.String,
            "customer": pl.Struct({"id": pl.String, "address": address}),
            "lines": pl.List(pl.Struct({"sku": pl.String, "qty": pl.Int64, "price": pl.Float64})),
        }
        customer = pl.col("customer").struct
        frame = pl.scan_ndjson(source, schema=schema).select(
            "id",
            "placed",
            "paid",
            "note",
            customer["id"].alias("customer_id"),
            customer["address"].struct.unnest(),
            "lines",
        )
        return frame.explode("lines", empty_as_null=True).unnest("lines")

    return run


def rows(kind: str, r: dict[str, Any], dump: Callable[[Any], str]) -> Iterator[tuple[Any, ...]]:
    if kind == "messages":
        attachments, files, replies = (dump(r[k]) if k in r else None for k in ("attachments", "files", "replies"))
        file_id = r["files"][0]["id"] if files else None
        yield (
            r["type"],
            r.get("subtype"),
            r["ts"],
            r.get("user"),
            r["text"],
            attachments,
            file_id,
            files,
            r.get("bot_id"),
            r.get("username"),
            r.get("thread_ts"),
            r.get("reply_count"),
            replies,
        )
    elif kind == "orders":
        address = r["customer"]["address"]
        head = (r["id"], r["placed"], r["paid"], r["note"], r["customer"]["id"], address["city"], address["zip"])
        for line in r["lines"] or [{}]:
            yield (*head, line.get("sku"), line.get("qty"), line.get("price"))
    else:
        yield (r["name"], r["dt"], r["coord"]["lon"], r["coord"]["lat"], r["main"]["temp"], r["weather"][0]["main"])


def whole_job(work: Path, peer: str, out: Path, share: int = 0, shares: int = 1) -> None:
    """Decode, repair, validate, write silver and CSV, for every `shares`-th file or record."""
    kind, form = work.name.split("-")
    schema = json.loads((work / "schema.json").read_text())
    load: Callable[[str], Any]
    dump: Callable[[Any], str]
    if peer == "python":
        import jsonschema_rs
        import orjson

        valid, load, dump = (
            jsonschema_rs.validator_for(schema, validate_formats=True).is_valid,
            orjson.loads,
            lambda v: orjson.dumps(v).decode(),
        )
    else:
        import jsonschema

        valid, load, dump = jsonschema.Draft202012Validator(schema).is_valid, json.loads, json.dumps
    if form in ("quoted", "small"):
        load = ast.literal_eval  # swapping the quotes is faster, but corrupts or refuses this data
    files = sorted((work / "raw").iterdir())
    for path in files[share::shares] if form == "small" else files:
        text = path.read_text(encoding="utf-16" if form == "utf16" else "utf-8")
        if form == "small":
            records = iter([load(text)])
        elif form == "array":
            records = iter(load(text)[share::shares])
        else:
            records = map(load, text.rstrip("\n").split("\n")[share::shares])
        with (
            open(out / f"{share}-{path.name}", "w") as silver,
            open(out / f"{share}-{path.name}.csv", "w", newline="") as table,
        ):
            writer = csv.writer(table)
            for record in filter(valid, records):
                silver.write(dump(record) + "\n")
                writer.writerows(rows(kind, record, dump))


def python_peer() -> Job:
    import jsonschema_rs  # noqa: F401  (loaded before the clock starts)
    import orjson  # noqa: F401

    def run(work: Path, peer: str, out: Path) -> None:
        with Pool(CORES) as pool:
            pool.starmap(whole_job, [(work, peer, out, share, CORES) for share in range(CORES)])

    return run


def naive_peer() -> Job:
    import jsonschema  # noqa: F401

    return whole_job


PEERS = {
    "duckdb": duckdb_peer,
    "clickhouse": clickhouse_peer,
    "polars": polars_peer,
    "python": python_peer,
    "naive": naive_peer,
}

if __name__ == "__main__":
    name, work_dir, out_dir = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    out_dir.mkdir(parents=True, exist_ok=True)
    job = PEERS[name.removesuffix("-parquet")]()
    started = time.perf_counter()
    job(work_dir, name, out_dir)
    print(f"{time.perf_counter() - started:.3f}")
