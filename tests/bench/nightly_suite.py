"""`run` with nothing new, against the first run on the same files."""

import json
import subprocess

from core_suite import table_of, workload
from harness import Bench, Command, Row, summary, timed

MOST_OF_FIRST = 0.3


def idle_run(bench: Bench, name: str) -> Row:
    work = workload(bench, name)
    files = sum(1 for _ in (work / "raw").iterdir())
    out = bench.outputs / "ours"
    options: Command = [*table_of(work), "--schema", work / "schema.json"]
    command: Command = [bench.silversmith, "run", work / "raw", "--out", out, *options]
    rounds = []
    for _ in range(bench.repeats):
        bench.fresh("ours")
        rounds.append((timed(command), timed(command)))
    said = json.loads(subprocess.run([*command, "--json"], check=True, capture_output=True).stdout)
    if (said["accepted"], said["unchanged"]) != (0, files):
        raise RuntimeError(f"an idle run accepted {said['accepted']} of {files} files")
    first, idle = (summary(measures) for measures in zip(*rounds, strict=True))
    return Row(f"`run` with nothing new, {name}", idle, "the first run", first, 1 / MOST_OF_FIRST)


def run(bench: Bench) -> list[Row]:
    return [idle_run(bench, name) for name in ["weather-small", "orders-lines"]]
