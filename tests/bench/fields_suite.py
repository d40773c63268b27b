"""The cost of learning the fields: `init` beside `run`, and `run` with and without the watch for new ones."""

from functools import partial
from pathlib import Path

from core_suite import Side, race, whole_job, workload
from harness import HERE, Bench, Measure, Row, timed


def init(bench: Bench, work: Path) -> Measure:
    config = bench.fresh("init") / "silversmith.toml"
    return timed([bench.silversmith, "init", work / "raw", "--nested", "--config", config])


def rows(bench: Bench, name: str) -> list[Row]:
    work, dataset = workload(bench, name), name.split("-")[0]
    text, section = (HERE / f"{dataset}.toml").read_text(), f"[datasets.{dataset}]"
    if section not in text:
        raise ValueError(f"{dataset}.toml has no {section}")
    unwatched = bench.fresh("config") / "unwatched.toml"
    unwatched.write_text(text.replace(section, f"{section}\nwatch_fields = false"))
    sides: dict[str, Side] = {
        "watched": partial(whole_job, bench, work),
        "unwatched": partial(whole_job, bench, work, ["--config", unwatched, "--schema", work / "schema.json"]),
    }
    times = race(bench, name, sides, {})
    return [
        Row(f"run {name}", times["watched"], "not watching for new fields", times["unwatched"], 1 / 1.1, 64),
        Row(f"init {name}", bench.median(partial(init, bench, work)), "run", times["watched"], 1, 64),
    ]


def run(bench: Bench) -> list[Row]:
    return [row for name in ["messages-lines", "orders-lines", "weather-small"] for row in rows(bench, name)]
