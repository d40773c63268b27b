"""A zip of many small files against the same folder, and the zip bombs that the limits suite refuses."""

import struct
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from core_suite import table_of, workload
from harness import Bench, Command, Row, summary, timed

FILES = 20_000
MB = 1_000_000


def expanding_zip(scale: int, folder: Path) -> None:
    with zipfile.ZipFile(folder / "data.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(scale // 50 + 1):
            archive.writestr(f"{number}.json", b" " * (100 * MB))


def overlapping_zip(scale: int, folder: Path) -> None:
    """One member of 100 MB, which the directory lists many times."""
    expanding_zip(0, folder)
    data, copies = (folder / "data.zip").read_bytes(), 60 * scale
    start, end = data.rindex(b"PK\1\2"), data.rindex(b"PK\5\6")
    last = struct.pack("<4s4H2LH", b"PK\5\6", 0, 0, copies, copies, (end - start) * copies, start, 0)
    (folder / "data.zip").write_bytes(data[:start] + data[start:end] * copies + last)


# Each for a scale, which is 1,000 in a full run.
BOMBS: dict[str, Callable[[int, Path], None]] = {
    "a zip bomb of 2 GB": expanding_zip,
    "a zip bomb of 6 TB, with overlapping members": overlapping_zip,
}


def write_both(sources: list[Path], count: int, folder: Path) -> None:
    (folder / "files").mkdir()
    with zipfile.ZipFile(folder / "files.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(count):
            name, content = f"{number:05}.json", sources[number % len(sources)].read_bytes()
            (folder / "files" / name).write_bytes(content)
            archive.writestr(name, content)


def run(bench: Bench) -> list[Row]:
    work, count = workload(bench, "weather-small"), bench.scaled(FILES)
    both = bench.input("zip-and-folder", partial(write_both, sorted((work / "raw").iterdir()), count))
    options: Command = [*table_of(work), "--schema", work / "schema.json"]
    rounds = [
        [
            timed([bench.silversmith, "run", both / name, "--out", bench.fresh(name), *options])
            for name in ["files.zip", "files"]
        ]
        for _ in range(bench.repeats)
    ]
    tables = [
        sorted(path.read_bytes() for path in (bench.outputs / name / "csv").rglob("*.csv"))
        for name in ["files.zip", "files"]
    ]
    if not tables[0] or tables[0] != tables[1]:
        raise RuntimeError("the zip and the folder gave different tables")
    ours, folder = (summary(measures) for measures in zip(*rounds, strict=True))
    return [Row(f"`run` on a zip of {count:,} small files", ours, "the same folder", folder, 1, 64)]
