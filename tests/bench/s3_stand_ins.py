"""Stand-ins on loopback for parts of AWS: Lambda's Runtime API, the distance to S3, and an S3 that costs nothing."""

import asyncio
import contextlib
import hashlib
import json
import os
import re
import select
import signal
import socket
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from http.client import parse_headers
from http.server import BaseHTTPRequestHandler
from io import BufferedIOBase, BufferedReader, BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harness import Command, Measure
from loopback import serve

TIMEOUT = 900
INVOCATION = (
    "Content-Type: application/json\r\nLambda-Runtime-Aws-Request-Id: 1\r\n"
    "Lambda-Runtime-Invoked-Function-Arn: arn:aws:lambda:us-east-1:123456789012:function:bench"
)
REQUEST_LINE = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) /\S* HTTP/1\.1\r\n")


def peak_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def processor_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


class Function:
    """A function's process, from its start."""

    def __init__(self, command: Command, environment: Mapping[str, str]) -> None:
        self.api = socket.create_server(("127.0.0.1", 0))
        self.connections: dict[socket.socket, BufferedReader] = {}
        variables = {
            **environment,
            "AWS_LAMBDA_RUNTIME_API": f"127.0.0.1:{self.api.getsockname()[1]}",
            "AWS_LAMBDA_FUNCTION_NAME": "bench",
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": "1769",
            "AWS_LAMBDA_FUNCTION_VERSION": "1",
        }
        silence = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
        self.started = self.answered = time.perf_counter()
        # `subprocess` would put its own preparations on the clock.
        self.pid = os.posix_spawn(command[0], tuple(command), variables, file_actions=silence)
        self.ended = os.pidfd_open(self.pid)

    def invoke(self, event: object) -> Any:
        connection, _, _ = self.receive()
        body, deadline = json.dumps(event), int((time.time() + TIMEOUT) * 1000)
        headers = f"{INVOCATION}\r\nLambda-Runtime-Deadline-Ms: {deadline}"
        connection.sendall(f"HTTP/1.1 200 OK\r\n{headers}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        connection, line, reply = self.receive()
        connection.sendall(b"HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n")
        if b"/response " not in line:
            raise RuntimeError(f"the function failed: {reply!r}")
        return json.loads(reply)

    def receive(self) -> tuple[socket.socket, bytes, bytes]:
        """The next request. It may come on a new connection, if the last was not yet free again."""
        while True:
            sources: list[Any] = [self.api, *self.connections, self.ended]
            ready = next(iter(select.select(sources, [], [], TIMEOUT)[0]), None)
            if not isinstance(ready, socket.socket):
                raise RuntimeError("the function stopped, or is silent")
            if ready is self.api:
                connection, _ = self.api.accept()
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.connections[connection] = connection.makefile("rb")
            elif line := (incoming := self.connections[ready]).readline():
                self.answered = time.perf_counter()
                return ready, line, incoming.read(int(parse_headers(incoming).get("Content-Length", 0)))
            else:
                del self.connections[ready]

    def measure(self) -> Measure:
        """The time from the process's start to its last reply, and its peak memory."""
        return Measure(self.answered - self.started, peak_mb(self.pid))

    def processor_seconds(self) -> float:
        return processor_seconds(self.pid)

    def close(self) -> None:
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        os.close(self.ended)
        for opened in (self.api, *self.connections):
            opened.close()
        self.connections.clear()


@contextlib.contextmanager
def distant(endpoint: str, delay: float) -> Iterator[tuple[str, Counter[str]]]:
    """Another address for `endpoint` that holds each request back for `delay` seconds, and counts them by method."""
    server, counts = urlsplit(endpoint), Counter[str]()

    async def forward(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        with contextlib.closing(sink), contextlib.suppress(ConnectionError):
            while data := await source.read(1 << 20):
                if request := REQUEST_LINE.match(data):
                    counts[request[1].decode()] += 1
                    await asyncio.sleep(delay)
                sink.write(data)
                await sink.drain()

    async def connect(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_connection(server.hostname, server.port)
        # Connections that are still open at the end are cancelled.
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.gather(forward(from_client, to_server), forward(from_server, to_client))

    async def serve(listener: socket.socket) -> None:
        async with await asyncio.start_server(connect, sock=listener):
            await asyncio.to_thread(finished.wait)

    # Without the protocol named, asyncio leaves Nagle's algorithm on, which adds delays of its own.
    listener = socket.socket(proto=socket.IPPROTO_TCP)
    listener.bind(("127.0.0.1", 0))
    listener.listen()
    address, finished = f"http://127.0.0.1:{listener.getsockname()[1]}", threading.Event()
    proxy = threading.Thread(target=asyncio.run, args=[serve(listener)])
    proxy.start()
    try:
        yield address, counts
    finally:
        finished.set()
        proxy.join()


def e_tag(content: bytes) -> str:
    return f'"{hashlib.md5(content).hexdigest()}"'


def unchunked(stream: BufferedIOBase) -> bytes:
    content = b""
    while length := int(stream.readline().split(b";")[0], 16):
        content += stream.read(length)
        stream.readline()
    while stream.readline().strip():
        pass
    return content


@contextlib.contextmanager
def instant(objects: dict[str, bytes]) -> Iterator[str]:
    """Serves `objects` by path, and keeps what is put. It checks only conditions, so it leaves the cores free."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def answer(self) -> None:
            url = urlsplit(self.path)
            sent = self.content() if self.command == "PUT" else None
            content = objects.get(url.path)
            if url.query.startswith("uploads"):
                status, content = 200, b"<ListMultipartUploadsResult></ListMultipartUploadsResult>"
            elif self.breaks_condition(content):
                status, content = 412, None
            elif sent is not None:
                status, content = 200, sent
                objects[url.path] = sent
            elif self.command == "DELETE":
                status, content = 204, objects.pop(url.path, None)
            else:
                status = 404 if content is None else 200
            body = content if content and self.command == "GET" else b""
            head = (
                f"HTTP/1.1 {status} -\r\nETag: {e_tag(content or b'')}\r\n"
                f"Last-Modified: {self.date_time_string()}\r\nContent-Length: {len(body)}\r\n\r\n"
            )
            self.wfile.write(head.encode() + body)

        def breaks_condition(self, present: bytes | None) -> bool:
            if wanted := self.headers.get("If-Match"):
                return present is None or wanted != e_tag(present)
            return present is not None and "If-None-Match" in self.headers

        def content(self) -> bytes:
            if self.headers.get("Transfer-Encoding") == "chunked":
                sent = unchunked(self.rfile)
            else:
                sent = self.rfile.read(int(self.headers["Content-Length"]))
            return unchunked(BytesIO(sent)) if "aws-chunked" in self.headers.get("Content-Encoding", "") else sent

        do_GET = do_HEAD = do_PUT = do_DELETE = answer

    with serve(Handler) as endpoint:
        yield endpoint
