"""A database of its own on the test servers, reached through their command-line clients."""

import os
import secrets
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

PRODUCTS = ["postgres", "mysql"]


class Database:
    def __init__(self, product: str) -> None:
        self.product = product
        server = urlsplit(os.environ[f"SILVERSMITH_TEST_{product.upper()}"])
        self.server = self.address = server
        name = f"released{secrets.token_hex(6)}"
        self.execute(f"CREATE DATABASE {name};")
        self.address = server._replace(path=f"/{name}")
        self.url = self.address.geturl()

    def drop(self) -> None:
        name, self.address = self.address.path[1:], self.server
        self.execute(f"DROP DATABASE {name};")

    def client(self, postgres: str, mysql: str, script: str = "") -> str:
        at = self.address
        if self.product == "postgres":
            words = [*postgres.split(), at.geturl()]
        else:
            words = [*mysql.split(), f"-h{at.hostname}", f"-P{at.port}", f"-u{at.username}", at.path[1:]]
        words[0] = str(Path(os.environ["SILVERSMITH_TEST_PROGRAMS"], words[0]))
        environment = os.environ | {"MYSQL_PWD": at.password or ""}
        return subprocess.check_output(words, input=script, text=True, env=environment)

    def execute(self, script: str) -> str:
        return self.client("psql -XqAt -v ON_ERROR_STOP=1", "mysql --no-defaults -BN", script)

    def rows(self, table: str, columns: str) -> list[str]:
        return sorted(self.execute(f"SELECT CONCAT_WS(' ', {columns}) FROM {table};").splitlines())

    def dump(self) -> str:
        mysqldump = "mysqldump --no-defaults --compact --no-tablespaces --set-gtid-purged=OFF --skip-extended-insert"
        lines = self.client("pg_dump --inserts --no-owner", mysqldump).splitlines()
        return "".join(f"{line}\n" for line in lines if line and not line.startswith(("--", "\\", "SET ", "/*!")))
