"""The Lambda binaries on S3 (SeaweedFS): a cold start, many small objects, and one large one."""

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
from botocore.httpsession import DEFAULT_CA_BUNDLE
from core_suite import workload
from harness import HERE, Bench, Command, Measure, Row, summary, timed
from s3_stand_ins import Function, distant, instant
from same_data import digest, require_same

ENDPOINT = os.environ["SILVERSMITH_TEST_SEAWEEDFS"]
TLS_ENDPOINT = os.environ["SILVERSMITH_TEST_SEAWEEDFS_TLS"]
AUTHORITY = Path(os.environ["SILVERSMITH_TEST_CA"])
PEER: Command = [sys.executable, HERE / "s3_peer.py"]
PEER_HANDLER: Command = [sys.executable, "-m", "awslambdaric", "s3_peer.handler"]
DELAY = 0.02
MOST_MB = 128
MOST_REQUESTS = 5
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
    storage = "".join(f"storage.{name} = '../{name}'\n" for name in ("raw", "silver", "error", "csv", "state"))
    text = storage + tables.replace(f"[datasets.{dataset}]", f"[datasets.{dataset}]\nschema = 'schema.json'")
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


def reaching(bench: Bench, endpoint: str) -> dict[str, str]:
    """For HTTPS, each side has one bundle of all the public authorities to load. The server's own is among them."""
    bundle = bench.fresh("authorities") / "bundle.pem"
    bundle.write_text(Path(DEFAULT_CA_BUNDLE).read_text() + AUTHORITY.read_text())
    trust = {"AWS_CA_BUNDLE": str(bundle), "SSL_CERT_FILE": str(bundle), "SSL_CERT_DIR": ""}
    return {"AWS_ENDPOINT_URL": endpoint, **trust}


def cold_starts(bench: Bench, server: str, endpoint: str, buckets: Sequence[Bucket], files: Sequence[Path]) -> Row:
    """A new process on each side for each file, with our bucket first."""
    env = reaching(bench, endpoint) | {"PYTHONPATH": str(HERE)}

    def first_event(command: Command, bucket: Bucket, file: Path) -> Measure:
        with closing(Function(command, bucket.environment() | env)) as function:
            function.invoke(bucket.event(file))
            return function.measure()

    sides = list(zip([[bench.binaries / "ingest"], PEER_HANDLER], buckets, strict=True))
    _warm_up, *rounds = [[first_event(command, bucket, file) for command, bucket in sides] for file in files]
    ours, theirs = (summary(measures) for measures in zip(*rounds, strict=True))
    work = f"cold start, {endpoint.split(':')[0].upper()} to {server}"
    return Row(work, ours, "Python on boto3 and jsonschema", theirs, 20, MOST_MB)


def cold_starts_in_memory(bench: Bench, work: Path, files: Sequence[Path], certificates: Path | None) -> Row:
    buckets = [Bucket("ours"), Bucket("theirs")]
    content = configuration(work) | {f"raw/{file.name}": file.read_bytes() for file in files}
    objects = {f"/{bucket.name}/{key}": body for bucket in buckets for key, body in content.items()}
    with instant(objects, certificates) as endpoint:
        row = cold_starts(bench, "a server in memory", endpoint, buckets, files)

    def rows(bucket: Bucket) -> tuple[int, int]:
        folder = bench.fresh("download")
        for file in files:
            (folder / file.name).write_bytes(objects[f"/{bucket.name}/csv/weather/{file.name}.csv"])
        return digest(folder.iterdir())

    require_same("cold start", *map(rows, buckets))
    return row


def cold_starts_on_seaweedfs(bench: Bench, work: Path, files: Sequence[Path], endpoint: str) -> Row:
    with bucket_for(work, files) as ours, bucket_for(work, files) as theirs:
        row = cold_starts(bench, "SeaweedFS", endpoint, [ours, theirs], files)
        require_same("cold start", ours.rows(bench), theirs.rows(bench))
    return row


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


def starts(bench: Bench, work: Path, files: Sequence[Path]) -> list[Row]:
    files = files[: 2 + 7 * bench.repeats]
    note = f"each further file: {requests_of_a_small_file(bench, work, files[0], files[1])}"
    first, *others = [
        *(cold_starts_in_memory(bench, work, files, certificates) for certificates in (None, AUTHORITY.parent)),
        *(cold_starts_on_seaweedfs(bench, work, files, endpoint) for endpoint in (ENDPOINT, TLS_ENDPOINT)),
    ]
    return [dataclasses.replace(first, note=note), *others]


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


def run(bench: Bench) -> list[Row]:
    work = workload(bench, "weather-small")
    files = sorted((work / "raw").iterdir())
    return [*starts(bench, work, files), small_objects(bench, work, files), large_object(bench)]
