"""A small issue tracker on loopback, with Python's standard library alone. Its data is invented.

GET /issues lists the issues, and GET /issues/NUMBER/comments one issue's comments, two a page.
POST /next-day closes an issue, edits a comment, and adds one of each.
"""

import argparse
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

PAGE_SIZE = 2
Record = dict[str, Any]
issues: dict[int, Record] = {}
comments: dict[int, dict[int, Record]] = {}


def open_issue(time: str, number: int, author: str, title: str, labels: list[str]) -> None:
    issues[number] = {"number": number, "title": title, "state": "open", "user": {"login": author}, "labels": labels}
    issues[number]["updated_at"] = time
    comments[number] = {}


def comment(time: str, number: int, comment_id: int, author: str, body: str) -> None:
    comments[number][comment_id] = {"id": comment_id, "user": {"login": author}, "body": body}
    issues[number]["updated_at"] = time


def first_day() -> None:
    open_issue("2025-03-03T09:00:00Z", 1, "ada", "Export stops at 1,000 rows", ["bug", "export"])
    comment("2025-03-03T09:20:00Z", 1, 101, "bo", "Same here.")
    comment("2025-03-03T09:45:00Z", 1, 102, "cy", "Which version?")
    comment("2025-03-03T10:05:00Z", 1, 103, "ada", "2.3")
    open_issue("2025-03-03T11:00:00Z", 2, "bo", "Dark mode", ["idea"])
    open_issue("2025-03-03T14:00:00Z", 3, "cy", "Typo on the sign-in page", ["bug"])
    comment("2025-03-03T14:30:00Z", 3, 104, "bo", "On it.")


def next_day() -> None:
    comment("2025-03-04T08:10:00Z", 1, 103, "ada", "2.4, sorry")
    comment("2025-03-04T09:00:00Z", 1, 105, "cy", "Fixed in 2.5.")
    issues[1]["state"] = "closed"
    open_issue("2025-03-04T10:00:00Z", 4, "ada", "Slow search", ["bug"])


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        found = re.fullmatch(r"/issues/(\d+)/comments", url.path)
        if url.path == "/issues":
            state, since = query.get("state", "open"), query.get("since", "")
            wanted = (issue for issue in issues.values() if state in ("all", issue["state"]))
            self.page({issue["number"]: issue for issue in wanted if issue["updated_at"] >= since}, query)
        elif found and int(found[1]) in comments:
            self.page(comments[int(found[1])], query)
        else:
            self.reply(404, {"message": "Not found"})

    def do_POST(self) -> None:
        if self.path == "/next-day":
            next_day()
            self.reply(200, {"issues": len(issues)})
        else:
            self.reply(404, {"message": "Not found"})

    def page(self, records: dict[int, Record], query: dict[str, str]) -> None:
        rest = [key for key in sorted(records) if key > int(query.get("after", 0))]
        shown = rest[:PAGE_SIZE]
        link = "?" + urlencode({**query, "after": shown[-1]}) if len(rest) > PAGE_SIZE else None
        self.reply(200, [records[key] for key in shown], link)

    def reply(self, status: int, body: object, next_link: str | None = None) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        if next_link:
            self.send_header("Link", f'<{next_link}>; rel="next"')
        self.end_headers()
        self.wfile.write(json.dumps(body).encode() + b"\n")

    def log_message(self, format: str, *args: object) -> None:
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8643, help="0 takes any free port")
    first_day()
    server = ThreadingHTTPServer(("127.0.0.1", parser.parse_args().port), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
