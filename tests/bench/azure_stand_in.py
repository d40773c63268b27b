"""Blob Storage in memory, for small blobs. It checks nothing, so unlike Azurite it leaves the cores to its client."""

import contextlib
import zlib
from collections.abc import Iterator
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, unquote, urlsplit

from loopback import serve


@contextlib.contextmanager
def blobs_in_memory() -> Iterator[str]:
    """Its endpoint. Names must need no escaping in XML."""
    blobs: dict[str, bytes] = {}
    modified = formatdate(usegmt=True)

    def listing(container: str, prefix: str) -> bytes:
        entries = "".join(
            f"<Blob><Name>{path.removeprefix(container + '/')}</Name><Properties>"
            f"<Last-Modified>{modified}</Last-Modified><Etag>{zlib.crc32(content)}</Etag>"
            f"<Content-Length>{len(content)}</Content-Length></Properties></Blob>"
            for path, content in sorted(blobs.items())
            if path.startswith(f"{container}/{prefix}")
        )
        return f"<EnumerationResults><Blobs>{entries}</Blobs><NextMarker /></EnumerationResults>".encode()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def answer(self) -> None:
            url = urlsplit(self.path)
            path, query = unquote(url.path), parse_qs(url.query)
            if self.command == "PUT":
                blobs[path] = self.rfile.read(int(self.headers["Content-Length"]))
                self.send(201, blobs[path])
            elif query.get("comp") == ["list"]:
                self.send(200, listing(path, query.get("prefix", [""])[0]), "Content-Type: application/xml\r\n")
            elif path not in blobs:
                self.send(404, b"", "x-ms-error-code: BlobNotFound\r\n")
            elif self.command == "DELETE":
                self.send(202, blobs.pop(path))
            elif self.command == "GET":
                size = len(blobs[path])
                self.send(206, blobs[path], f"Content-Range: bytes 0-{size - 1}/{size}\r\n")
            else:
                self.send(200, blobs[path])

        def send(self, status: int, content: bytes, headers: str = "") -> None:
            length = len(content) if self.command in ("GET", "HEAD") else 0
            head = (
                f'HTTP/1.1 {status} -\r\nETag: "{zlib.crc32(content)}"\r\nLast-Modified: {modified}\r\n'
                f"x-ms-blob-type: BlockBlob\r\n{headers}Content-Length: {length}\r\n\r\n"
            )
            self.wfile.write(head.encode() + (content if self.command == "GET" else b""))

        do_GET = do_HEAD = do_PUT = do_DELETE = answer

    with serve(Handler) as endpoint:
        yield endpoint
