"""The Azure handler on a sweep of many small blobs, and on one large blob.

Azurite spends milliseconds of processor time on a request, which bounds any client that sends many at once. So the
small blobs are swept on a server in memory too.
"""

import http.client
import json
import os
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from azure.storage.blob import ContainerClient
from azure_stand_in import blobs_in_memory
from core_suite import workload
from harness import HERE, Bench, Measure, Row, timed
from s3_stand_ins import distant, peak_mb, processor_seconds
from s3_suite import DELAY, MOST_MB, configuration, listed
from same_data import digest, require_same

CONNECTION = os.environ["SILVERSMITH_TEST_AZURITE"]
AZURITE = CONNECTION.partition("BlobEndpoint=")[2].rpartition("/")[0]


@contextmanager
def container_for(server: str, work: Path, files: Sequence[Path]) -> Iterator[ContainerClient]:
    """A new container with the workload's configuration, and `files` in raw."""
    container = ContainerClient.from_connection_string(
        CONNECTION.replace(AZURITE, server), f"bench-{uuid.uuid4().hex[:12]}"
    )
    container.create_container()
    for name, content in configuration(work).items():
        container.upload_blob(name, content)

    def upload(path: Path) -> None:
        with path.open("rb") as file:
            container.upload_blob(f"raw/{path.name}", file)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(upload, files))
    try:
        yield container
    finally:
        container.delete_container()


def environment(container: ContainerClient, endpoint: str) -> dict[str, str]:
    return os.environ | {
        "AZURE_STORAGE_CONNECTION_STRING": CONNECTION.replace(AZURITE, endpoint),
        "CONTAINER": container.container_name,
        "SILVERSMITH_CONFIG": f"az://{container.container_name}/config/silversmith.toml",
    }


def rows(bench: Bench, container: ContainerClient, first: int) -> tuple[int, int]:
    folder = bench.fresh("download")
    for number, name in enumerate(list(container.list_blob_names(name_starts_with="csv/"))[:first]):
        (folder / str(number)).write_bytes(container.download_blob(name).readall())
    return digest(folder.iterdir())


def sweep(bench: Bench, container: ContainerClient, endpoint: str) -> tuple[Measure, float]:
    """One timer's call, from the handler's start to its reply; and the handler's processor time."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    variables = environment(container, endpoint) | {"FUNCTIONS_CUSTOMHANDLER_PORT": str(port)}
    started = time.perf_counter()
    with subprocess.Popen([bench.binaries / "azure-handler"], env=variables, stdout=subprocess.DEVNULL) as handler:
        try:
            host = http.client.HTTPConnection("127.0.0.1", port)
            while handler.poll() is None and host.sock is None:
                try:
                    host.connect()
                except ConnectionRefusedError:
                    time.sleep(0.001)
            host.request("POST", "/sweep", json.dumps({"Data": {"timer": {"IsPastDue": False}}}))
            reply, seconds = host.getresponse(), time.perf_counter() - started
            if reply.status != 200 or list(container.list_blob_names(name_starts_with="raw/")):
                raise RuntimeError(f"the sweep left files in raw: {reply.read()!r}")
            return Measure(seconds, peak_mb(handler.pid)), processor_seconds(handler.pid)
        finally:
            handler.kill()


def small_blobs(bench: Bench, name: str, server: str, repeats: int) -> Row:
    work = workload(bench, "weather-small")
    files = sorted((work / "raw").iterdir())
    # The loop's time is the sum of its files' times, and all of them would take eight minutes.
    sample, notes = files[: max(1, len(files) // 10)], []
    with container_for(server, work, sample) as container, distant(server, DELAY) as (endpoint, _):
        seconds = subprocess.check_output(
            [sys.executable, HERE / "azure_peer.py"], env=environment(container, endpoint)
        )
        theirs, their_rows = Measure(float(seconds) * len(files) / len(sample)), rows(bench, container, len(sample))

    def once() -> Measure:
        with container_for(server, work, files) as container, distant(server, DELAY) as (endpoint, requests):
            measure, processor = sweep(bench, container, endpoint)
            require_same("sweep", rows(bench, container, len(sample)), their_rows)
            notes.append(f"{processor:.2f} s of CPU; {listed(requests)}")
            return measure

    ours = bench.median(once, repeats)
    against = f"an azure-storage-blob loop, scaled from {len(sample):,}"
    work_done = f"`sweep` of {len(files):,} blobs on {name}, 20 ms a request"
    return Row(work_done, ours, against, theirs, 15, MOST_MB, notes[-1])


def large_blob(bench: Bench) -> Row:
    work = workload(bench, "messages-lines")
    tenth, expected = work / "raw/data.jsonl", bench.fresh("expected") / "table.csv"
    large = bench.input("messages-large", lambda folder: (folder / tenth.name).write_bytes(tenth.read_bytes() * 10))
    timed([bench.silversmith, "convert", tenth, "-o", expected, "--config", HERE / "messages.toml"])
    header, _, body = expected.read_bytes().partition(b"\n")
    with container_for(AZURITE, work, [large / tenth.name]) as container:
        measure, processor = sweep(bench, container, AZURITE)
        (name,) = container.list_blob_names(name_starts_with="csv/")
        table = container.download_blob(name)
        if not all(table.read(len(piece) or 1) == piece for piece in [header + b"\n", *[body] * 10, b""]):
            raise RuntimeError("the large blob's CSV is not what `convert` makes of it")
    size = 10 * tenth.stat().st_size / 1e6
    return Row(f"`sweep` of one {size:,.0f} MB blob", measure, most_mb=MOST_MB, note=f"{processor:.2f} s of CPU")


def run(bench: Bench) -> list[Row]:
    with blobs_in_memory() as server:
        in_memory = small_blobs(bench, "a server in memory", server, repeats=3)
    return [in_memory, small_blobs(bench, "Azurite", AZURITE, repeats=1), large_blob(bench)]
