"""The Lambda binaries on S3 (SeaweedFS): a cold start, many small objects, and one large one."""

import ast
import dataclasses
import json
import os
import subprocess
import sys
import tomllib
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import boto3
from core_suite import workload
from harness import HERE, Bench, Command, Measure, Row, summary, timed
from s3_stand_ins import Function, distant, instant
from same_data import digest, require_same

ENDPOINT = os.environ["SILVERSMITH_TEST_SEAWEEDFS"]
PEER: Command = [sys.executable, HERE / "s3_peer.py"]
STORAGE = "".join(f"storage.{name} = '../{name}'\n" for name in ("raw", "silver", "error", "csv", "state"))
DELAY = 0.02
MOST_MB = 128
# Five, and the look for multipart uploads, which a lone file in a bucket without versions has to itself.
MOST_REQUESTS = 6
s3 = boto3.client("s3", endpoint_url=ENDPOINT)


@dataclasses.dataclass(frozen=True)
class Bucket:
    name: str

    def environment(self, endpoint: str = ENDPOINT) -> dict[str, str]:
        configuration = f"s3://{self.name}/config/silversmith.toml"
        return {**os.environ, "AWS_ENDPOINT_URL": endpoint, "BUCKET": self.name, "SILVERSMITH_CONFIG": configuration}

    def upload(self, files: Sequence[Path]) -> None:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda path: s3.upload_file(str(path), self.name, f"raw/{path.name}"), files))

    def event(self, file: Path) -> object:
        return {"Records": [{"s3": {"bucket": {"name": self.name}, "object": {"key": f"raw/{file.name}"}}}]}

    def keys(self, prefix: str) -> list[str]:
        pages = s3.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        return [listed["Key"] for page in pages for listed in page.get("Contents", [])]

    def rows(self, bench: Bench, first: int | None = None) -> tuple[int, int]:
        folder = bench.fresh("download")
        for number, key in enumerate(self.keys("csv/")[:first]):
            s3.download_file(self.name, key, str(folder / str(number)))
        return digest(folder.iterdir())

    def peer(self, bench: Bench, mode: str, endpoint: str = ENDPOINT) -> Measure:
        seconds = subprocess.check_output([*PEER, mode], env=self.environment(endpoint), cwd=bench.fresh("peer"))
        return Measure(float(seconds))


def configuration(work: Path) -> dict[str, bytes]:
    """The workload's configuration and schema, by key."""
    tables = (HERE / f"{work.name.split('-')[0]}.toml").read_text()
    (dataset,) = tomllib.loads(tables)["datasets"]
    text = STORAGE + tables.replace(f"[datasets.{dataset}]", f"[datasets.{dataset}]\nschema = 'schema.json'")
    return {"config/silversmith.toml": text.encode(), "config/schema.json": (work / "schema.json").read_bytes()}


@contextmanager
def bucket_for(work: Path, files: Sequence[Path]) -> Iterator[Bucket]:
    """A new bucket with the workload's configuration, and `files` in raw."""
    bucket = Bucket(f"bench-{uuid.uuid4().hex[:12]}")
    s3.create_bucket(Bucket=bucket.name)
    for key, content in configuration(work).items():
        s3.put_object(Bucket=bucket.name, Key=key, Body=content)
    bucket.upload(files)
    try:
        yield bucket
    finally:
        keys = bucket.keys("")
        for start in range(0, len(keys), 1000):
            s3.delete_objects(Bucket=bucket.name, Delete={"Objects": [{"Key": key} for key in keys[start:][:1000]]})
        s3.delete_bucket(Bucket=bucket.name)


def listed(requests: Counter[str]) -> str:
    return ", ".join(f"{count} {method}" for method, count in sorted(requests.items()))


def cold_start(bench: Bench, work: Path, files: Sequence[Path]) -> Measure:
    """From the start of a new process to its reply about one file, with a server that takes next to no time."""
    bucket = Bucket("ours")
    content = configuration(work) | {f"raw/{file.name}": file.read_bytes() for file in files}
    objects = {f"/{bucket.name}/{key}": body for key, body in content.items()}

    def first_event(endpoint: str, file: Path) -> Measure:
        with closing(Function([bench.binaries / "ingest"], bucket.environment(endpoint))) as function:
            if function.invoke(bucket.event(file))["accepted"] != 1:
                raise RuntimeError(f"{file.name} was not accepted")
            return function.measure()

    with instant(objects) as endpoint:
        _warm_up, *measures = [first_event(endpoint, file) for file in files]
    return summary(measures)


def requests_of_a_small_file(bench: Bench, work: Path, first: Path, second: Path) -> str:
    with bucket_for(work, [first, second]) as bucket, distant(ENDPOINT, 0) as (endpoint, requests):
        env = bucket.environment(endpoint) | {"SILVERSMITH_RELOAD_SECONDS": "3600"}
        with closing(Function([bench.binaries / "ingest"], env)) as function:
            function.invoke(bucket.event(first))
            requests.clear()
            function.invoke(bucket.event(second))
    if requests.total() > MOST_REQUESTS:
        raise RuntimeError(f"a small new file took {listed(requests)}")
    return listed(requests)


def start(bench: Bench, work: Path, files: Sequence[Path]) -> Row:
    clean = bench.fresh("clean") / "clean.json"
    clean.write_text(json.dumps(ast.literal_eval(files[1].read_text())))
    note = f"each further clean file: {requests_of_a_small_file(bench, work, files[0], clean)}"
    ours = cold_start(bench, work, files[: 2 + 7 * bench.repeats])
    return Row("cold start and first file, on loopback", ours, "the goal", Measure(0.025), 1, MOST_MB, note)


def small_objects(bench: Bench, work: Path, files: Sequence[Path]) -> Row:
    # The loop's time is the sum of its files' times, and all of them would take ten minutes.
    sample = files[: max(1, len(files) // 10)]
    with distant(ENDPOINT, DELAY) as (endpoint, _), bucket_for(work, sample) as bucket:
        theirs = Measure(bucket.peer(bench, "loop", endpoint).seconds * len(files) / len(sample))
        their_rows = bucket.rows(bench)
    notes = []

    def sweep() -> Measure:
        with (
            bucket_for(work, files) as bucket,
            distant(ENDPOINT, DELAY) as (endpoint, requests),
            closing(Function([bench.binaries / "sweep"], bucket.environment(endpoint))) as function,
        ):
            accepted = function.invoke({})["accepted"]
            measure = function.measure()
            if accepted != len(files) or bucket.keys("raw/"):
                raise RuntimeError(f"sweep moved {accepted} of {len(files)} files")
            require_same("sweep", bucket.rows(bench, len(sample)), their_rows)
            notes.append(f"{function.processor_seconds():.2f} s of CPU; {listed(requests)}")
            return measure

    ours = bench.median(sweep, repeats=3)
    against = f"a boto3 loop, scaled from {len(sample):,}"
    return Row(f"`sweep` of {len(files):,} objects, 20 ms a request", ours, against, theirs, 15, MOST_MB, notes[-1])


def large_object(bench: Bench) -> Row:
    work = workload(bench, "messages-lines")
    tenth = work / "raw/data.jsonl"
    large = bench.input("messages-large", lambda folder: (folder / tenth.name).write_bytes(tenth.read_bytes() * 10))
    file, expected = large / tenth.name, bench.fresh("expected") / "table.csv"
    timed([bench.silversmith, "convert", tenth, "-o", expected, "--config", HERE / "messages.toml"])
    header, _, body = expected.read_bytes().partition(b"\n")

    def ingest(bucket: Bucket, endpoint: str = ENDPOINT) -> tuple[Measure, float]:
        with closing(Function([bench.binaries / "ingest"], bucket.environment(endpoint))) as function:
            reply = function.invoke(bucket.event(file))
            if reply["accepted"] != 1:
                raise RuntimeError(f"the large object was not accepted: {json.dumps(reply)}")
            return function.measure(), function.processor_seconds()

    with bucket_for(work, [file]) as bucket, distant(ENDPOINT, 0) as (endpoint, requests):
        ingest(bucket, endpoint)
        (key,) = bucket.keys("csv/")
        table = s3.get_object(Bucket=bucket.name, Key=key)["Body"]
        if not all(table.read(len(piece) or 1) == piece for piece in [header + b"\n", *[body] * 10, b""]):
            raise RuntimeError("the large object's CSV is not what `convert` makes of it")
    rounds = []
    for _ in range(min(3, bench.repeats)):
        with bucket_for(work, [file]) as bucket:
            copied = bucket.peer(bench, "copy")
            s3.delete_object(Bucket=bucket.name, Key="silver/data.jsonl")
            rounds.append((copied, *ingest(bucket)))
    theirs, ours, processor_seconds = zip(*rounds, strict=True)
    note = f"{min(processor_seconds):.2f} s of CPU; {listed(requests)}; CSV of {10 * len(body) / 1e6:,.0f} MB"
    work_done = f"`ingest` of one {file.stat().st_size / 1e6:,.0f} MB object"
    return Row(work_done, summary(ours), "boto3 download and upload", summary(theirs), 1 / 1.3, MOST_MB, note)


def many_tables(bench: Bench, tables: int, files: int, records: int, table_bytes: int) -> Row:
    """Small files, whose records `[*]` multiplies into large tables."""
    text, folder = "x" * 1000, bench.fresh("multiplied")
    each = bench.scaled(table_bytes) // (len(text) * records) + 1
    rows = each * records
    paths = [folder / f"{number}.json" for number in range(files)]
    for path in paths:
        path.write_text((json.dumps({"text": text, "n": [1] * each}) + "\n") * records)
    settings = "".join(f"tables.t{number}.columns = {{ text = '$.text', n = '$.n[*]' }}\n" for number in range(tables))
    with bucket_for(workload(bench, "weather-small"), paths) as bucket:
        s3.put_object(Bucket=bucket.name, Key="config/silversmith.toml", Body=STORAGE + settings)
        with closing(Function([bench.binaries / "sweep"], bucket.environment())) as function:
            accepted, measure = function.invoke({})["accepted"], function.measure()
        sizes = [s3.head_object(Bucket=bucket.name, Key=key)["ContentLength"] for key in bucket.keys("csv/")]
    if accepted != files or sizes != [len("text,n\n") + rows * len(f"{text},1\n")] * (tables * files):
        raise RuntimeError("the tables are not all there, and whole")
    return Row(
        f"`sweep` of {files} {records:,}-record files into {tables} tables of {sizes[0] / 1e6:.1f} MB each",
        measure,
        most_mb=MOST_MB,
    )


def run(bench: Bench) -> list[Row]:
    work = workload(bench, "weather-small")
    files = sorted((work / "raw").iterdir())
    many = [many_tables(bench, 3, 10, 1, 12_000_000), many_tables(bench, 100, 2, 1000, 3_000_000)]
    return [start(bench, work, files), small_objects(bench, work, files), large_object(bench), *many]
