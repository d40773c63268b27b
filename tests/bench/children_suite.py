"""`for_each` against dlt's REST source with its parallel option on: each issue's comments, from a slow loopback API."""

import json
import time
from urllib.parse import parse_qs, urlsplit

from extract_suite import ours, serving, theirs, written
from harness import Bench, Row, summary

LATENCY = 0.020
PAGE_SIZE = 100
COMMENTS = 3
CONFIGURATION = """
[apis.issues]
url = "{url}/issues"
records = "$.data[*]"
paging = {{ next_url = "$.next" }}

[apis.comments]
for_each = {{ api = "issues", values = {{ number = "$.number" }} }}
url = "{url}/issues/{{number}}/comments"
"""


def answer(target: str, parents: int) -> bytes:
    time.sleep(LATENCY)
    url = urlsplit(target)
    if url.path == "/issues":
        start = int(parse_qs(url.query).get("after", ["0"])[0])
        end = min(start + PAGE_SIZE, parents)
        issues = [{"number": number, "title": f"Issue {number}"} for number in range(start, end)]
        return json.dumps({"data": issues, "next": f"/issues?after={end}" if end < parents else None}).encode()
    first = int(url.path.split("/")[2]) * COMMENTS
    return json.dumps([{"id": first + index, "body": "Some words. " * 20} for index in range(COMMENTS)]).encode()


def check(pairs: list[tuple[int, int]], parents: int) -> None:
    """Each pair is a comment's id and the number of the issue that it was given."""
    if sorted(pairs) != [(comment, comment // COMMENTS) for comment in range(parents * COMMENTS)]:
        raise RuntimeError("the comments that were written are not those that were served")


def run(bench: Bench) -> list[Row]:
    parents = bench.scaled(2000)
    folder = bench.outputs / "extract"
    with serving(lambda target: answer(target, parents)) as url:
        measure = bench.median(lambda: ours(bench, CONFIGURATION.format(url=url)))
        check([(row["id"], row["_parent"]["number"]) for row in written(folder / "data/raw/comments")], parents)
        peer = [theirs(bench, "children_peer.py", url) for _ in range(min(bench.repeats, 3))]
        check([(row["id"], row["_issues_number"]) for row in written(folder / "out/shop/comments")], parents)
    bench.fresh("extract")
    work = f"extract, children of {parents:,} parents at 20 ms a request"
    return [Row(work, measure, "dlt, parallelized", summary(peer), target=5, most_mb=64, note="default concurrency")]
