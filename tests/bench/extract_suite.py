"""`extract` against dlt's REST source: a paged loopback API into JSON Lines, both with a watermark."""

import json
import os
import random
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from harness import HERE, Bench, Measure, Row, summary, timed
from loopback import serve

PAGE_SIZE = 1000
CONFIGURATION = """
[apis.orders]
url = "{url}"
records = "$.data[*]"
paging = {{ next_url = "$.next" }}
delta = {{ field = "$.updated_at", param = "updated_since" }}
"""


def order(number: int, chance: random.Random) -> dict[str, object]:
    return {
        "id": number,
        "updated_at": datetime.fromtimestamp(1_700_000_000 + number, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "status": chance.choice(["open", "shipped", "cancelled"]),
        "customer": f"Customer {chance.randrange(100_000)}",
        "city": chance.choice(["Tromsø", "Cork", "Durban", "京都"]),
        "total": chance.randrange(100_000) / 100,
        "lines": [
            {"sku": f"SKU-{chance.randrange(5000)}", "quantity": chance.randint(1, 5)}
            for _ in range(chance.randint(1, 3))
        ],
    }


def write_pages(folder: Path, records: int, seed: int) -> None:
    chance = random.Random(seed)
    for start in range(0, records, PAGE_SIZE):
        end = min(start + PAGE_SIZE, records)
        data = [order(number, chance) for number in range(start, end)]
        page = {"data": data, "next": f"/orders?after={end}" if end < records else None}
        (folder / f"{start:09}").write_text(json.dumps(page, ensure_ascii=False), encoding="utf-8")


@contextmanager
def serving(answer: Callable[[str], bytes]) -> Iterator[str]:
    """Gives the origin of a server that answers each path and query with `answer`."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            page = answer(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(page)))
            self.end_headers()
            self.wfile.write(page)

        def log_message(self, format: str, *args: object) -> None:
            pass

    with serve(Handler) as origin:
        yield origin


def served(folder: Path) -> Iterator[object]:
    for page in sorted(folder.iterdir()):
        yield from json.loads(page.read_bytes())["data"]


def written(folder: Path) -> Iterator[dict[str, Any]]:
    """Without the columns that dlt adds."""
    for file in sorted(folder.glob("*.jsonl")):
        with file.open("rb") as lines:
            for line in lines:
                yield {name: value for name, value in json.loads(line).items() if not name.startswith("_dlt")}


def check(pages: Path, output: Path) -> None:
    for expected, found in zip(served(pages), written(output), strict=True):
        if expected != found:
            raise RuntimeError(f"{output} has {found} in place of {expected}")


def ours(bench: Bench, configuration: str) -> Measure:
    folder = bench.fresh("extract")
    (folder / "silversmith.toml").write_text(configuration)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SILVERSMITH_")}
    return timed([bench.silversmith.resolve(), "extract"], env=environment, cwd=folder)


def theirs(bench: Bench, script: str, url: str) -> Measure:
    command = [sys.executable, str(HERE / script), url, str(bench.fresh("extract"))]
    return Measure(float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))


def run(bench: Bench) -> list[Row]:
    records = bench.scaled(1_000_000)
    pages = bench.input("api-pages", lambda folder: write_pages(folder, records, bench.seed))
    folder = bench.outputs / "extract"
    # The pages are built beforehand and held in memory, so that the server is not what is measured.
    bodies = {int(file.name): file.read_bytes() for file in pages.iterdir()}

    with serving(lambda target: bodies[int(parse_qs(urlsplit(target).query).get("after", ["0"])[0])]) as origin:
        url = f"{origin}/orders"
        ours(bench, CONFIGURATION.format(url=url))
        check(pages, folder / "data/raw/orders")
        # dlt takes long enough that its checked run counts as one of its three.
        peer = [theirs(bench, "extract_peer.py", url)]
        check(pages, folder / "out/shop/orders")
        peer += [theirs(bench, "extract_peer.py", url) for _ in range(min(bench.repeats, 3) - 1)]
        measure = bench.median(lambda: ours(bench, CONFIGURATION.format(url=url)))
    bench.fresh("extract")
    return [Row(f"extract, {records:,} records", measure, "dlt", summary(peer), target=5, most_mb=64)]
