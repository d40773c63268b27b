"""A pipeline's files, in a folder or a bucket, saved and restored with their metadata, versions and dates."""

import base64
import json
import logging
import os
import re
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol

# By key: `text` or `base64`, `metadata`, `modified`, and in a folder `inode`.
Files = dict[str, dict[str, Any]]
ATTRIBUTE = "user.silversmith"
LOCATIONS = ["raw", "silver", "error", "csv", "state"]


def encoded(content: bytes) -> dict[str, str]:
    try:
        return {"text": content.decode()}
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(content).decode()}


def content(file: dict[str, Any]) -> bytes:
    return str(file["text"]).encode() if "text" in file else base64.b64decode(file["base64"])


class Storage(Protocol):
    base: str
    environment: dict[str, str]

    def put(self, key: str, body: bytes) -> None: ...
    def save(self) -> Files: ...
    def restore(self, files: Files) -> None: ...
    def with_new_versions(self, text: str) -> str:
        """`text` with each saved file's version replaced by that of the restored file."""


class Folder:
    def __init__(self, root: Path) -> None:
        self.root, self.base = root, str(root)
        self.environment: dict[str, str] = {}
        self.inodes: dict[str, str] = {}

    def put(self, key: str, body: bytes) -> None:
        (self.root / key).parent.mkdir(parents=True, exist_ok=True)
        (self.root / key).write_bytes(body)

    def save(self) -> Files:
        def saved(path: Path) -> dict[str, Any]:
            metadata = json.loads(os.getxattr(path, ATTRIBUTE)) if ATTRIBUTE in os.listxattr(path) else {}
            status = path.stat()
            facts = {"metadata": metadata, "modified": status.st_mtime_ns, "inode": f"{status.st_ino:x}"}
            return encoded(path.read_bytes()) | facts

        return {
            str(path.relative_to(self.root)): saved(path) for path in sorted(self.root.rglob("*")) if path.is_file()
        }

    def restore(self, files: Files) -> None:
        for key, file in files.items():
            self.put(key, content(file))
            self.inodes[file["inode"]] = f"{(self.root / key).stat().st_ino:x}"
        for key, file in files.items():
            if file["metadata"]:
                os.setxattr(self.root / key, ATTRIBUTE, self.with_new_versions(json.dumps(file["metadata"])).encode())
            os.utime(self.root / key, ns=(file["modified"], file["modified"]))

    def with_new_versions(self, text: str) -> str:
        version = r"\b[0-9a-f]+(?=(\.[0-9a-f]+){3})"
        return re.sub(version, lambda inode: self.inodes.get(inode[0], inode[0]), text)


class Bucket:
    """moto in this process, where an object's date can be set."""

    def __init__(self) -> None:
        from moto.core import DEFAULT_ACCOUNT_ID
        from moto.s3.models import s3_backends
        from moto.server import ThreadedMotoServer

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        self.base = "s3://lake"
        self.environment = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}"}
        self.s3 = s3_backends[DEFAULT_ACCOUNT_ID]["aws"]
        self.bucket = self.s3.create_bucket("lake", "us-east-1")

    def put(self, key: str, body: bytes) -> None:
        self.s3.put_object("lake", key, body)

    def save(self) -> Files:
        def saved(stored: Any) -> dict[str, Any]:
            metadata = {name.lower(): value for name, value in stored.metadata.items() if "-meta-" in name.lower()}
            return encoded(stored.value) | {"metadata": metadata, "modified": stored.last_modified.isoformat()}

        return {key: saved(self.bucket.keys[key]) for key in sorted(self.bucket.keys)}

    def restore(self, files: Files) -> None:
        for key, file in files.items():
            stored = self.s3.put_object("lake", key, content(file))
            stored.set_metadata(file["metadata"])
            stored.last_modified = datetime.fromisoformat(file["modified"])

    def with_new_versions(self, text: str) -> str:
        return text
