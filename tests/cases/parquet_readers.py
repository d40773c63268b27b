#!/usr/bin/env python3
"""Reads our Parquet back with DuckDB and pyarrow, over many files: `parquet_readers.py PATH/TO/silversmith`."""

import json
import random
import subprocess
import sys
import tempfile
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import pyarrow.dataset

FIELDS = {
    "id": {"type": "integer"},
    "price": {"type": ["number", "null"], "multipleOf": 0.01},
    "small": {"type": "number"},
    "weight": {"type": "number"},
    "paid": {"type": "boolean"},
    "born": {"type": "string", "format": "date"},
    "at": {"type": "string", "format": "date-time"},
    "note": {"type": "string"},
    "tags": {"type": "array", "items": {"type": "string"}},
}
CONFIGURATION = """
[datasets.orders]
match = "{day}/*"
schema = "schema.json"
fields."$.small".type = "decimal(9,4)"

[tables.orders]
format = "parquet"
nested = true

[tables.by_day]
format = "parquet"
merge = "by_day/day={day}/all.parquet"
"""
DAYS = ["2026-01-01", "50% off", "_late"]
NAMES = [f"{number}.json" for number in range(12)] + ["_first.json", "odd.error.json"]
Record = dict[str, Any]


def record(rng: random.Random) -> Record:
    zone = timezone(timedelta(minutes=rng.randrange(-720, 720, 15)))
    values = {
        "price": rng.choice([None, Decimal(f"{rng.randrange(-(10**30), 10**30)}e-2")]),
        "small": Decimal(rng.randrange(-(10**9) + 1, 10**9)).scaleb(-4),
        "weight": rng.uniform(-1, 1) * 10 ** rng.randrange(-200, 200),
        "paid": rng.random() < 0.5,
        "born": date.min + timedelta(days=rng.randrange(3_000_000)),
        "at": datetime(1900, 1, 1, tzinfo=zone) + timedelta(microseconds=rng.randrange(10**16)),
        "note": rng.choice(["", "=1+1", 'a "b"\n\0', "żółw 🐢", "x" * 5000]),
    }
    kept = {name: value for name, value in values.items() if rng.random() < 0.8}
    return {"id": rng.randrange(-(2**63), 2**63), **kept, "tags": rng.sample(["a", "b", ""], rng.randrange(3))}


def as_json(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f'"{name}":{as_json(member)}' for name, member in value.items()) + "}"
    if isinstance(value, float):
        return f"{value:.17g}"
    return str(value) if isinstance(value, Decimal) else json.dumps(value, default=lambda time: time.isoformat())


def with_duckdb(folder: Path) -> list[Record]:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    query = "SELECT * FROM read_parquet(?, hive_types_autocast = false)"
    return list(connection.sql(query, params=[f"{folder}/**/*.parquet"]).to_arrow_table().to_pylist())


def with_pyarrow(folder: Path) -> list[Record]:
    # Like Athena and Spark, it passes over names that start with _ or a dot.
    return list(pyarrow.dataset.dataset(folder, partitioning="hive").to_table().to_pylist())


def comparable(rows: list[Record], names: list[str]) -> dict[int, list[Any]]:
    def in_utc(value: Any) -> Any:
        return value.astimezone(UTC) if isinstance(value, datetime) else value

    by_id = {row["id"]: [in_utc(row.get(name)) for name in names] for row in rows}
    assert len(by_id) == len(rows), "a row is there twice"
    return by_id


def main() -> int:
    rng, expected = random.Random(1), []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "schema.json").write_text(json.dumps({"type": "object", "properties": FIELDS}))
        (folder / "silversmith.toml").write_text(CONFIGURATION)
        for day in DAYS:
            (folder / "in" / day).mkdir(parents=True)
            for file in NAMES:
                records = [record(rng) for _ in range(rng.choice([0, 1, 40]))]
                (folder / "in" / day / file).write_text(f"[{','.join(map(as_json, records))}]")
                expected += [written | {"day": day} for written in records]
        subprocess.run([Path(sys.argv[1]).resolve(), "run", "in"], cwd=folder, check=True, stdout=subprocess.DEVNULL)

        scalars = [field for field in FIELDS if field != "tags"]
        for read in [with_duckdb, with_pyarrow]:
            orders, tags, by_day = (read(folder / "data/parquet" / it) for it in ["orders", "orders__tags", "by_day"])
            assert comparable(by_day, [*scalars, "day"]) == comparable(expected, [*scalars, "day"]), read.__name__
            tags.sort(key=lambda tag: tag["_index"])
            for order in orders:
                order["tags"] = [tag["value"] for tag in tags if tag["_parent_id"] == order["_id"]]
            assert comparable(orders, list(FIELDS)) == comparable(expected, list(FIELDS)), read.__name__
    print("2 passed, 0 failed")
    return 0


if __name__ == "__main__":
    sys.exit(main())
