#!/usr/bin/env python3
"""Shows that what a release stored still opens, and that no work is done twice.

  released.py freeze BINARY folder|bucket FORMAT   save what BINARY stores, as the fixtures of a new format
  released.py check BINARY folder|bucket           restore the fixtures of every format, and carry on with BINARY

It needs the servers and the Python of `make test`. The fixtures in format-1 were made by commit 8ffa789, and are never
edited. The data is invented.
"""

import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from databases import PRODUCTS, Database
from storage import LOCATIONS, Bucket, Files, Folder, Storage, content

HERE = Path(__file__).parent
FIRST_DAY = {
    "orders/1.jsonl": b'{"id":1,"state":"new","lines":[{"sku":"a"},{"sku":"b"}]}\n{"id":2,"state":"new"}\n',
    "orders/held.jsonl": b'{"id":1,"state":"held"}\n{"id":6,"state":"held"}\n',
    "orders/partly.jsonl": b'{"id":3,"state":"new"}\n{"state":"new"}\n',
    "orders/too-long.jsonl": b'{"id":4,"state":"new","lines":[{"sku":"abcde"}]}\n',
    "notes/replaced.json": b'{"note":"first"}',
    "notes/cut.json": b'{"note":"cut',
    "notes/odd.error.json": b'{"note":"odd"}',
    "notes/packed.json.gz": gzip.compress(b'{"note":"packed"}', mtime=0),
    "notes/wide.json": '{"note":"wide"}'.encode("utf-16"),
    "chat/general/1.json": b'[{"ts":"1"},{"ts":"2","text":"=1+1"}]',
    "chat/random/1.json": b"[{'ts': '3'}]",
}
SECOND_DAY = {
    "orders/0.jsonl": b"{'id': 1, 'state': 'paid', 'lines': [{'sku': 'c'}]}\n",
    "notes/replaced.json": b'{"note":"second"}',
}
RUN_INPUT = {key: body for key, body in FIRST_DAY.items() if key.startswith(("chat/", "orders/1"))}
COLUMNS = {"order_lines": "id, state, sku", "notes": "note", "messages": "thread, ts", "tickets": "id"}
FROZEN_ROWS = {
    "order_lines": ["1 paid c", "2 new", "3 new"],
    "notes": ["odd", "packed", "second", "wide"],
    "messages": ["general 1", "general 2", "random 3"],
    "tickets": ["1", "2"],
}


class Site:
    """One installation: a configuration, its storage, a database of each product, and an API."""

    def __init__(self, binary: str, kind: str, folder: Path) -> None:
        self.binary, self.folder = binary, folder
        self.storage: Storage = Bucket() if kind == "bucket" else Folder(folder / "lake")
        self.databases = [Database(product) for product in PRODUCTS]
        self.tickets: list[dict[str, Any]] = [{"id": day, "updated": f"2024-05-0{day}T00:00:00Z"} for day in (1, 2)]
        for name in ["silversmith.toml", "order.schema.json"]:
            shutil.copy(HERE / name, folder)
        self.environment = os.environ | self.storage.environment | {"NO_PROXY": "127.0.0.1"}
        self.environment |= {f"SILVERSMITH_{name.upper()}": f"{self.storage.base}/{name}" for name in LOCATIONS}
        self.environment["HTTP_PROXY"] = f"http://127.0.0.1:{self.serve_tickets()}"

    def serve_tickets(self) -> int:
        tickets = self.tickets

        class Api(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                since = parse_qs(urlsplit(self.path).query).get("since", [""])[0]
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps([ticket for ticket in tickets if ticket["updated"] > since]).encode())

            def log_message(self, *_: Any) -> None:
                pass

        server = HTTPServer(("127.0.0.1", 0), Api)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return server.server_port

    def run(self, words: str, status: int = 0, database: Database | None = None) -> Any:
        environment = self.environment | {"DATABASE": (database or self.databases[0]).url}
        command = [self.binary, *words.split(), "--json"]
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, f"{words}: exit {done.returncode}\n{done.stdout}{done.stderr}"
        return json.loads(done.stdout)

    def run_on_input(self) -> None:
        self.run(f"run {self.storage.base}/input --out {self.storage.base}/output")

    def deliver(self, uploads: dict[str, bytes], status: int = 0) -> None:
        for key, body in uploads.items():
            self.storage.put(f"raw/{key}", body)
        self.run("sweep", status)
        self.run("merge")

    def load(self) -> list[int]:
        """How many files each database took. The exit status is 1 for orders/too-long.jsonl."""
        return [self.run("load", 1, database)["loaded"] for database in self.databases]

    def expect_rows(self, expected: dict[str, list[str]]) -> None:
        for database in self.databases:
            found = {table: database.rows(table, columns) for table, columns in COLUMNS.items()}
            assert found == expected, f"{database.product} holds {found}"

    def close(self) -> None:
        for database in self.databases:
            database.drop()


def freeze(site: Site, fixtures: Path) -> None:
    site.run("extract")
    site.deliver(FIRST_DAY, status=1)
    site.load()
    time.sleep(1)  # A bucket's dates have whole seconds.
    site.deliver(SECOND_DAY)
    site.load()
    site.expect_rows(FROZEN_ROWS)
    for key, body in RUN_INPUT.items():
        site.storage.put(f"input/{key}", body)
    site.run_on_input()
    fixtures.mkdir(parents=True)
    (fixtures / "files.json").write_text(json.dumps(site.storage.save(), indent=1) + "\n")
    for database in site.databases:
        (fixtures / f"{database.product}.sql").write_text(database.dump())


def check(site: Site, fixtures: Path) -> None:
    frozen: Files = json.loads((fixtures / "files.json").read_text())
    site.storage.restore(frozen)
    for database in site.databases:
        database.execute(site.storage.with_new_versions((fixtures / f"{database.product}.sql").read_text()))
    nothing_is_done_twice(site, frozen)
    new_work_joins_the_old(site)


def nothing_is_done_twice(site: Site, frozen: Files) -> None:
    listed = json.dumps(site.run("errors", 1))
    for key in ["notes/cut.json", "orders/held.jsonl", "orders/partly.jsonl", "orders/too-long.jsonl"]:
        assert key in listed, f"errors does not list {key}"
    assert [api["records"] for api in site.run("extract")["apis"]] == [0], "records were pulled again"
    site.deliver({})
    site.run("replay --from silver")
    site.run_on_input()

    # A merged CSV's fingerprint covers its parts' inodes, which no restored folder has.
    merged = {key for key, file in frozen.items() if "merge-began" in file["metadata"]}
    loaded = site.load()
    assert loaded == [sum(key.startswith("csv/threads/") for key in merged)] * 2, f"loaded again: {loaded}"
    site.expect_rows(FROZEN_ROWS)
    now = site.storage.save()
    for key, file in frozen.items():
        if not key.startswith(("state/", "output/state/", "error/_load/")) or key.startswith("state/replaced/"):
            assert key in now and content(now[key]) == content(file), f"{key} has changed"
            assert key in merged or now[key]["modified"] == file["modified"], f"{key} was written again"


def new_work_joins_the_old(site: Site) -> None:
    site.tickets.append({"id": 3, "updated": "2024-05-03T00:00:00Z"})
    site.run("extract")
    third_day = {
        "orders/00.jsonl": b'{"id":2,"state":"sent"}\n',
        "notes/replaced.json": b'{"note":"third"}',
        "chat/general/2.json": b'[{"ts":"4"}]',
    }
    site.deliver(third_day)
    # The replayed file is older than the one that paid order 1, so it only adds order 6.
    schema = site.folder / "order.schema.json"
    schema.write_text(schema.read_text().replace('"new"', '"new", "held"'))
    site.run("replay orders/held")
    site.load()
    site.expect_rows(
        {
            "order_lines": ["1 paid c", "2 sent", "3 new", "6 held"],
            "notes": ["odd", "packed", "third", "wide"],
            "messages": ["general 1", "general 2", "general 4", "random 3"],
            "tickets": ["1", "2", "3"],
        }
    )


def main() -> None:
    action, binary, kind, *name = sys.argv[1:]
    formats = [HERE / name[0]] if action == "freeze" else sorted(HERE.glob("format-*"))
    assert formats, "there are no fixtures"
    for stored_format in formats:
        with tempfile.TemporaryDirectory() as folder:
            site = Site(os.path.abspath(binary), kind, Path(folder))
            try:
                {"freeze": freeze, "check": check}[action](site, stored_format / kind)
            finally:
                site.close()


if __name__ == "__main__":
    main()
