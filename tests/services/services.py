#!/usr/bin/env python3
"""Runs the servers that the tests need on loopback: moto, SeaweedFS, Azurite, PostgreSQL and MySQL.

  services.py run COMMAND...   start them, run COMMAND with their addresses in its environment, stop them
  services.py start DIR        start them with their data in the new folder DIR; `source DIR/env` to use them
  services.py stop DIR         stop those, and delete DIR
  services.py tools            print the folder that holds the pinned Python tools

Whatever is missing is installed first. Ports are chosen afresh, so several sets can run side by side.
"""

import base64
import contextlib
import os
import pwd
import random
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import install

HOST = "127.0.0.1"
USER = DATABASE = "silversmith"
PASSWORD = "not-a-secret"
START_SECONDS = 300
DUMMY_AWS = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_REGION": "us-east-1",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "SAM_CLI_TELEMETRY": "0",
    "DO_NOT_TRACK": "1",
}
Environment = dict[str, str]


def free_ports(count: int) -> Iterator[int]:
    """Ports below the ephemeral range, where no outgoing connection takes one before its server does."""
    found: set[int] = set()
    while len(found) < count:
        port = random.randrange(15000, 30000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind((HOST, port))
            found.add(port)
    return iter(found)


def without_real_clouds() -> Environment:
    clouds = ("AWS_", "AZURE_", "IDENTITY_")
    return {name: value for name, value in os.environ.items() if not name.startswith(clouds)} | DUMMY_AWS


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class Servers:
    """One set of servers, with its data, logs and process ids in one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.tools, self.programs = install.tools(), install.servers()
        self.azure_tools = install.azure_tools()
        self.ports = free_ports(13)
        self.ca, self.certificate, self.key = folder / "ca.pem", folder / "server.pem", folder / "server.key"
        # Neither database runs as root.
        self.owner = pwd.getpwnam("nobody") if os.geteuid() == 0 else None

    def start(self) -> Environment:
        if self.owner:
            os.chown(self.folder, self.owner.pw_uid, self.owner.pw_gid)
        self.make_certificates()
        with ThreadPoolExecutor() as pool:
            starts = (self.moto, self.seaweedfs, self.azurite, self.postgres, self.mysql)
            starting = [pool.submit(start) for start in starts]
        environment = DUMMY_AWS | {
            "SILVERSMITH_TEST_CA": str(self.ca),
            "SILVERSMITH_TEST_TOOLS": str(self.tools),
            "SILVERSMITH_TEST_PROGRAMS": str(self.programs),
        }
        for server in starting:
            environment |= server.result()
        return environment

    def options(self, program: str) -> dict[str, Any]:
        common = {"cwd": self.folder, "env": without_real_clouds(), "stdin": subprocess.DEVNULL}
        # Python may live in root's home, out of any other user's reach.
        if self.owner is None or program.startswith(str(self.tools)):
            return common
        return common | {"user": self.owner.pw_uid, "group": self.owner.pw_gid, "extra_groups": []}

    def attempt(self, program: str, arguments: str) -> subprocess.CompletedProcess[str]:
        command = [str(self.programs / program), *shlex.split(arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=False, **self.options(command[0]))

    def call(self, program: str, arguments: str) -> None:
        result = self.attempt(program, arguments)
        if result.returncode != 0:
            raise RuntimeError(f"{program} failed:\n{result.stdout}{result.stderr}")

    def serve(self, name: str, program: Path, arguments: str, ready: Callable[[], bool], **variables: str) -> None:
        log, command = self.folder / f"{name}.log", [str(program), *shlex.split(arguments)]
        options = self.options(command[0])
        options["env"] |= variables
        with log.open("w") as output:
            server = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True, **options)
        (self.folder / f"{name}.process").write_text(f"{server.pid}\n{start_time(server.pid)}")
        give_up = time.monotonic() + START_SECONDS
        while not ready():
            if server.poll() is not None or time.monotonic() > give_up:
                raise RuntimeError(f"{name} did not start:\n{log.read_text()[-4000:]}")
            time.sleep(0.2)

    def make_certificates(self) -> None:
        new = "req -x509 -newkey rsa:2048 -noenc -days 30"
        self.call("openssl", f"{new} -subj '/CN=silversmith test CA' -keyout ca.key -out ca.pem")
        self.call(
            "openssl",
            f"{new} -subj /CN=localhost -CA ca.pem -CAkey ca.key -keyout server.key -out server.pem"
            f" -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost,IP:{HOST}",
        )

    def moto(self) -> Environment:
        port = next(self.ports)
        script = shlex.quote(str(Path(__file__).resolve().with_name("recording_moto.py")))
        self.serve("moto", self.tools / "python", f"{script} {port}", lambda: listens(port))
        return {"SILVERSMITH_TEST_MOTO": f"http://{HOST}:{port}", "AWS_ENDPOINT_URL": f"http://{HOST}:{port}"}

    def seaweedfs(self) -> Environment:
        port, tls_port = next(self.ports), next(self.ports)
        inner = " ".join(
            f"-{part}={next(self.ports)}"
            for part in ("master.port", "master.port.grpc", "volume.port", "volume.port.grpc")
            + ("filer.port", "filer.port.grpc", "s3.port.grpc")
        )
        self.serve(
            "seaweedfs",
            self.programs / "weed",
            f"server -dir=. -ip={HOST} -ip.bind={HOST} -master.telemetry=false -master.peers=none {inner}"
            f" -s3 -s3.port={port} -s3.port.iceberg=0 -filer.localSocket=filer.sock -s3.localSocket=s3.sock"
            f" -s3.port.https={tls_port} -s3.cert.file=server.pem -s3.key.file=server.key"
            " -master.volumeSizeLimitMB=1024 -volume.max=5000 -volume.minFreeSpace=100MiB -volume.preStopSeconds=0",
            lambda: listens(port) and listens(tls_port),
        )
        return {
            "SILVERSMITH_TEST_SEAWEEDFS": f"http://{HOST}:{port}",
            "SILVERSMITH_TEST_SEAWEEDFS_TLS": f"https://{HOST}:{tls_port}",
        }

    def azurite(self) -> Environment:
        port, key = next(self.ports), base64.b64encode(PASSWORD.encode()).decode()
        script = shlex.quote(str(self.azure_tools / "azurite-blob"))
        self.serve(
            "azurite",
            self.azure_tools / "node",
            f"{script} --blobHost {HOST} --blobPort {port} --location azurite --disableTelemetry --silent"
            " --skipApiVersionCheck --blobKeepAliveTimeout 120",
            lambda: listens(port),
            AZURITE_ACCOUNTS=f"{USER}:{key}",
        )
        return {
            "SILVERSMITH_TEST_AZURITE": f"AccountName={USER};AccountKey={key};BlobEndpoint=http://{HOST}:{port}/{USER}",
            "SILVERSMITH_TEST_BICEP": str(self.azure_tools / "bicep"),
        }

    def postgres(self) -> Environment:
        port = next(self.ports)
        (self.folder / "password").write_text(PASSWORD)
        self.call("initdb", f"-D postgres -U {USER} --pwfile=password -A scram-sha-256 -E UTF8 --no-locale --no-sync")
        self.serve(
            "postgres",
            self.programs / "postgres",
            f"-D postgres -h {HOST} -p {port} -k '' -c ssl=on"
            f" -c ssl_cert_file='{self.certificate}' -c ssl_key_file='{self.key}'",
            lambda: self.attempt("pg_isready", f"-h {HOST} -p {port} -U {USER} -d postgres").returncode == 0,
        )
        server = f"postgres://{USER}:{PASSWORD}@{HOST}:{port}"
        self.call("psql", f"-X {server}/postgres -c 'CREATE DATABASE {DATABASE}'")
        return {"SILVERSMITH_TEST_POSTGRES": f"{server}/{DATABASE}"}

    def mysql(self) -> Environment:
        port = next(self.ports)
        common = f"--no-defaults --datadir='{self.folder}/mysql'"
        as_root = "--no-defaults --socket=mysql/socket --user=root --execute"
        self.call("mysqld", f"{common} --initialize-insecure")
        self.serve(
            "mysql",
            self.programs / "mysqld",
            f"{common} --bind-address={HOST} --port={port} --socket=socket --mysqlx=OFF --skip-name-resolve"
            f" --ssl-ca='{self.ca}' --ssl-cert='{self.certificate}' --ssl-key='{self.key}'",
            lambda: self.attempt("mysql", f"{as_root} 'SELECT 1'").returncode == 0,
        )
        self.call(
            "mysql",
            f"{as_root} \"CREATE DATABASE {DATABASE}; CREATE USER {USER} IDENTIFIED BY '{PASSWORD}';"
            f' GRANT ALL ON *.* TO {USER} WITH GRANT OPTION"',
        )
        return {"SILVERSMITH_TEST_MYSQL": f"mysql://{USER}:{PASSWORD}@{HOST}:{port}/{DATABASE}"}


def start_time(pid: int) -> str:
    """When a live process began, which tells it from a later one with the same id; empty once it has ended."""
    listed = subprocess.run(["ps", "-o", "stat=,lstart=", "-p", str(pid)], capture_output=True, text=True, check=False)
    state, _, began = listed.stdout.strip().partition(" ")
    return "" if state.startswith("Z") else began.strip()


def stop(folder: Path) -> None:
    for record in folder.glob("*.process"):
        pid, began = record.read_text().split("\n")
        if began and start_time(int(pid)) == began:
            # The data is thrown away, so nothing needs a slow, clean end. PostgreSQL must free its shared memory.
            os.kill(int(pid), signal.SIGQUIT if record.stem == "postgres" else signal.SIGKILL)
            while start_time(int(pid)) == began:
                time.sleep(0.05)
    shutil.rmtree(folder)


def start(folder: Path) -> Environment:
    try:
        return Servers(folder).start()
    except BaseException:
        stop(folder)
        raise


def run(command: list[str]) -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    folder = Path(tempfile.mkdtemp(prefix="silversmith-services-"))
    environment = without_real_clouds() | start(folder)
    try:
        return subprocess.run(command, env=environment, check=False).returncode
    finally:
        stop(folder)


def main() -> None:
    match sys.argv[1:]:
        case ["run", *command] if command:
            sys.exit(run(command))
        case ["start", name]:
            folder = Path(name).resolve()
            folder.mkdir(parents=True)
            exports = (f"export {name}={shlex.quote(value)}\n" for name, value in start(folder).items())
            (folder / "env").write_text("".join(exports))
            print(f"source {folder / 'env'}")
        case ["stop", name] if Path(name, "moto.process").exists():
            stop(Path(name))
        case ["tools"]:
            print(install.tools())
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
