"""Nested tables beside flatterer, hundreds of tables at once, and automatic columns that are mostly empty."""

import csv
import json
import random
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from core_suite import Side, convert, whole_job, workload
from harness import HERE, Bench, Command, Measure, Row, summary
from workloads import ident, sentence

Record = dict[str, Any]
EVENTS = 150
"""Kinds of event. Each has five fields and two arrays of its own."""


def in_turns(bench: Bench, one: Side, other: Side) -> tuple[Measure, Measure]:
    rounds = [(one(), other()) for _ in range(min(bench.repeats, 5))]
    return summary([first for first, _ in rounds]), summary([second for _, second in rounds])


def nested(bench: Bench, work: Path, form: str = "for = 'database'") -> Measure:
    config = bench.fresh("config") / "nested.toml"
    config.write_text(f"[tables.orders]\nnested = true\n{form}\n")
    return whole_job(bench, work, ["--config", config, "--schema", work / "schema.json"])


def flatterer(bench: Bench, work: Path) -> Measure:
    out = bench.fresh("flatterer") / "out"
    command: Command = [sys.executable, HERE / "nested_peer.py", work / "raw/data.jsonl", out]
    return Measure(float(subprocess.run(command, check=True, capture_output=True).stdout))


def joined(parents: Path, children: Path, own: str, link: str) -> Counter[tuple[str, ...]]:
    """Each order line with its order's id."""
    with parents.open(newline="", encoding="utf-8") as orders, children.open(newline="", encoding="utf-8") as lines:
        ids = {order[own]: order["id"] for order in csv.DictReader(orders)}
        return Counter((ids[line[link]], line["sku"], line["qty"]) for line in csv.DictReader(lines))


def against_flatterer(bench: Bench) -> Row:
    work = workload(bench, "orders-lines")
    ours, theirs = in_turns(bench, partial(nested, bench, work), partial(flatterer, bench, work))
    own, other = bench.outputs / "ours/csv", bench.outputs / "flatterer/out/csv"
    own_lines = joined(own / "orders/data.jsonl.csv", own / "orders__lines/data.jsonl.csv", "_id", "_parent_id")
    if own_lines != joined(other / "orders.csv", other / "lines.csv", "_link", "_link_orders"):
        raise RuntimeError("flatterer's tables join to other rows than ours")
    return Row("run orders-lines, nested tables", ours, "flatterer", theirs, 12, 64)


def event(rng: random.Random, kinds: int, has_arrays: bool) -> Record:
    """As in CloudTrail: common fields, and parameters that differ with the kind of event."""
    kind = rng.randrange(kinds)
    parameters: Record = {f"field{kind:03}_{number}": ident(rng, "P") for number in range(5)}
    if has_arrays:
        parameters[f"tags{kind:03}"] = [{"key": ident(rng, "K"), "value": ident(rng, "V")} for _ in range(2)]
        parameters[f"ids{kind:03}"] = [ident(rng, "I")]
    who = {"type": "AssumedRole", "arn": f"arn:aws:sts::{rng.getrandbits(40)}:assumed-role/{ident(rng, 'R')}"}
    common = {name: ident(rng, "C") for name in ["eventID", "requestID", "accountId", "sourceIPAddress", "awsRegion"]}
    return {"eventName": f"Event{kind:03}", "userIdentity": who, "userAgent": sentence(rng, 6, 12), **common} | {
        "requestParameters": parameters
    }


def schema_of(value: Any) -> Record:
    if isinstance(value, dict):
        return {"type": "object", "properties": {name: schema_of(member) for name, member in value.items()}}
    return {"type": "array", "items": schema_of(value[0])} if isinstance(value, list) else {"type": "string"}


def write_events(bench: Bench, make: Callable[[random.Random], Record], folder: Path) -> None:
    rng, parameters = random.Random(bench.seed), {}
    (folder / "raw").mkdir()
    with (folder / "raw/data.jsonl").open("w", encoding="utf-8") as lines:
        size = 0
        while size < bench.mb * 1e6:
            record = make(rng)
            parameters.update(record["requestParameters"])
            size += lines.write(json.dumps(record, separators=(",", ":"), ensure_ascii=False) + "\n")
    (folder / "schema.json").write_text(json.dumps(schema_of(make(rng) | {"requestParameters": parameters})))


def events(bench: Bench, name: str, kinds: int, has_arrays: bool = False) -> Path:
    return bench.input(name, partial(write_events, bench, partial(event, kinds=kinds, has_arrays=has_arrays)))


def run(bench: Bench) -> list[Row]:
    many, few = events(bench, "events-nested", EVENTS, True), events(bench, "events-nested-few", 1, True)
    tables = in_turns(bench, partial(nested, bench, many), partial(nested, bench, few))
    parquet = bench.median(partial(nested, bench, many, "format = 'parquet'"), 3)
    packed = bench.median(partial(nested, bench, many, "compress = 'gzip'"), 3)
    sparse, dense = events(bench, "events-sparse", EVENTS), events(bench, "events-dense", 1)
    columns = in_turns(bench, partial(convert, bench, sparse, []), partial(convert, bench, dense, []))
    return [
        against_flatterer(bench),
        Row("run events, 301 nested tables", tables[0], "the same in 3 tables", tables[1], most_mb=64),
        Row("run events, 301 nested tables with gzip", packed, "the same as CSV", tables[0], most_mb=64),
        Row("run events, 301 nested tables as Parquet", parquet, "the same as CSV", tables[0], most_mb=128),
        Row("convert events, 759 sparse columns", columns[0], "the same in 14 columns", columns[1], 1 / 2, 64),
    ]
