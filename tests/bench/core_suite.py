"""`convert` and `run` on the standard workloads, beside their peers."""

import statistics
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import HERE, Bench, Command, Measure, Row, summary, timed
from same_data import digest, require_same

STRICT = ["messages-lines", "messages-array", "orders-lines"]
AGAINST_PYTHON = {"messages-quoted": 30, "orders-utf16": 8, "weather-small": 2.5}
Side = Callable[[], Measure]


def workload(bench: Bench, name: str) -> Path:
    sizes = ["--mb", str(bench.mb), "--seed", str(bench.seed)]
    command: Command = [sys.executable, HERE / "workloads.py", bench.inputs, name, *sizes]
    return bench.input(name, lambda _: subprocess.run(command, check=True))


def table_of(work: Path) -> Command:
    return ["--config", HERE / f"{work.name.split('-')[0]}.toml"]


def convert(bench: Bench, work: Path, options: Command, launcher: Command = ()) -> Measure:
    source = next((work / "raw").iterdir())
    return timed([*launcher, bench.silversmith, "convert", source, "-o", bench.fresh("ours") / "table.csv", *options])


def whole_job(bench: Bench, work: Path, options: Command | None = None, status: int = 0) -> Measure:
    options = options or [*table_of(work), "--schema", work / "schema.json"]
    return timed([bench.silversmith, "run", work / "raw", "--out", bench.fresh("ours"), *options], status=status)


def peer(bench: Bench, name: str, work: Path, launcher: Command = ()) -> Measure:
    command = [*launcher, sys.executable, HERE / "peers.py", name, work, bench.fresh(name)]
    return Measure(float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))


def race(
    bench: Bench, work: str, ours: dict[str, Side], peers: dict[str, Side], repeats: int = 0
) -> dict[str, Measure]:
    """Checks that every side makes the same data, then times them in turns, so that a noisy moment hits all."""
    digests = {}
    for name, side in (ours | peers).items():
        side()
        folder = bench.outputs / ("ours" if name in ours else name)
        digests[name] = digest(folder.rglob("*.csv"), has_header=name != "python")
        require_same(f"{work}, {name}", next(iter(digests.values())), digests[name])
    rounds = [{name: side() for name, side in (ours | peers).items()} for _ in range(repeats or bench.repeats)]
    return {name: summary([measures[name] for measures in rounds]) for name in ours | peers}


def geometric_mean(work: str, rows: list[Row], target: float) -> Row:
    def mean(measures: list[Measure | None]) -> Measure:
        return Measure(statistics.geometric_mean(measure.seconds for measure in measures if measure))

    return Row(work, mean([row.ours for row in rows]), "the faster peer", mean([row.theirs for row in rows]), target)


def run(bench: Bench) -> list[Row]:
    converts, runs, others = [], [], []
    for name in STRICT:
        work = workload(bench, name)
        ours: dict[str, Side] = {
            "convert": partial(convert, bench, work, table_of(work)),
            "run": partial(whole_job, bench, work),
        }
        peers: dict[str, Side] = {engine: partial(peer, bench, engine, work) for engine in ("duckdb", "clickhouse")}
        # Polars cannot keep the nested values of a message as JSON text.
        polars: dict[str, Side] = {"polars": partial(peer, bench, "polars", work)} if name == "orders-lines" else {}
        times = race(bench, name, ours, peers | polars)
        others += [Row(f"convert {name}, beside Polars", times["convert"], it, times[it], 1, 64) for it in polars]
        best = min(peers, key=lambda engine: times[engine].seconds)
        converts.append(Row(f"convert {name}", times["convert"], best, times[best], 3, 64))
        runs.append(Row(f"run {name}", times["run"], best, times[best], 2, 64))
    for name, target in AGAINST_PYTHON.items():
        work = workload(bench, name)
        sides: tuple[Side, Side] = partial(whole_job, bench, work), partial(peer, bench, "python", work)
        times = race(bench, name, {"run": sides[0]}, {"python": sides[1]}, min(bench.repeats, 3 if target > 4 else 99))
        others.append(Row(f"run {name}", times["run"], "python", times["python"], target, 64))
    pairs = [
        [whole_job(bench, workload(bench, name)) for name in ("messages-quoted", "messages-lines")]
        for _ in range(bench.repeats)
    ]
    quoted, clean = (summary(measures) for measures in zip(*pairs, strict=True))
    return [
        *converts,
        geometric_mean("convert, geometric mean", converts, 4),
        *runs,
        geometric_mean("run, geometric mean", runs, 2.5),
        *others,
        Row("run messages-quoted", quoted, "run messages-lines", clean, 1 / 1.5),
    ]
