"""Other shapes of input, one core, a tiny file and automatic columns, each beside its best peer."""

import csv
from functools import partial
from itertools import islice
from pathlib import Path

import shapes
from core_suite import Side, convert, peer, race, table_of, whole_job, workload
from harness import HERE, Bench, Command, Row

FLAT = ["wide-lines", "escapes-lines", "numbers-lines"]
TARGETS = {"messages-gzip": 2.5, "escapes-lines": 2}


def shape(bench: Bench, name: str) -> Path:
    return bench.input(name, partial(shapes.write, name, bench.mb, bench.seed))


def against_engines(bench: Bench, label: str, work: Path, options: Command, launcher: Command = ()) -> Row:
    engines = ["duckdb"] if work.name.endswith("-envelope") else ["duckdb", "clickhouse"]
    engines += ["polars"] if work.name in FLAT else []
    peers: dict[str, Side] = {engine: partial(peer, bench, engine, work, launcher) for engine in engines}
    times = race(bench, label, {"ours": partial(convert, bench, work, options, launcher)}, peers, min(bench.repeats, 3))
    best = min(peers, key=lambda engine: times[engine].seconds)
    return Row(f"convert {label}", times["ours"], best, times[best], TARGETS.get(work.name, 1), 64)


def against_python(bench: Bench, name: str, status: int) -> Row:
    work, config = shape(bench, name), bench.fresh("config") / "orders.toml"
    config.write_text(
        (HERE / "orders.toml").read_text().replace("[datasets.orders]", "[datasets.orders]\nreject = 'record'")
    )
    ours: Side = partial(whole_job, bench, work, ["--config", config, "--schema", work / "schema.json"], status)
    times = race(bench, name, {"ours": ours}, {"python": partial(peer, bench, "python", work)}, min(bench.repeats, 3))
    return Row(f"run {name}", times["ours"], "python", times["python"], 1, 64)


def automatic_columns(bench: Bench, work: Path) -> Row:
    convert(bench, work, [])
    with (bench.outputs / "ours/table.csv").open(newline="", encoding="utf-8") as table:
        named = [f"--column={name}=$.{name}" for name in next(csv.reader(table))]
    sides: dict[str, Side] = {
        "automatic": partial(convert, bench, work, []),
        "named": partial(convert, bench, work, named),
    }
    times = race(bench, work.name, sides, {})
    return Row(
        f"convert {work.name}, automatic columns", times["automatic"], "the same named", times["named"], 1 / 2, 64
    )


def first_lines(source: Path, folder: Path) -> None:
    (folder / "raw").mkdir()
    with source.open("rb") as lines:
        (folder / "raw/data.jsonl").write_bytes(b"".join(islice(lines, 10)))


def late_field(source: Path, folder: Path) -> None:
    (folder / "raw").mkdir()
    (folder / "raw/data.jsonl").write_bytes(source.read_bytes() + b'{"late":1}\n')


def run(bench: Bench) -> list[Row]:
    messages = workload(bench, "messages-lines")
    source, table = messages / "raw/data.jsonl", table_of(messages)
    return [
        against_engines(bench, "gzip", shape(bench, "messages-gzip"), table),
        against_engines(
            bench, "an envelope on one line", shape(bench, "messages-envelope"), [*table, "--records=$.data"]
        ),
        against_engines(bench, "back-to-back documents", shape(bench, "messages-documents"), table),
        *(against_engines(bench, name, shape(bench, name), ["--for=database"]) for name in FLAT),
        against_engines(bench, "messages-lines, one core", messages, table, ["taskset", "--cpu-list", "0"]),
        against_engines(bench, "ten records", bench.input("messages-ten", partial(first_lines, source)), table),
        against_python(bench, "orders-demanding", status=0),
        against_python(bench, "orders-flawed", status=1),
        automatic_columns(bench, messages),
        automatic_columns(bench, bench.input("messages-late", partial(late_field, source))),
    ]
