"""Uses the installed wheel's module on the examples: `python_module.py EXAMPLES`. tests/install.sh runs it."""

import os
import sqlite3
import sys
from pathlib import Path

import silversmith

shop, weather = Path(sys.argv[1], "shop"), Path(sys.argv[1], "weather")

silversmith.init("exports", name="orders", nested=True, into="sqlite:shop.db", cwd=shop)
assert silversmith.run("exports", load=True, cwd=shop).summary["accepted"] == 2
assert sqlite3.connect(shop / "shop.db").execute("SELECT count(*) FROM orders").fetchall() == [(3,)]

(shop / "-dash.json").write_text('{"id": 1.50, "other": 2}')
silversmith.convert("-dash.json", "ids.csv", column={"id": "$.id"}, config="/dev/null", for_="database", cwd=shop)
assert (shop / "ids.csv").read_text() == "id\n1.50\n"

entry = next(entry for entry in os.scandir(shop) if entry.name == "ids.csv")
silversmith.convert(shop / "-dash.json", entry, config="/dev/null")
assert (shop / "ids.csv").read_text() == "id,other\n1.50,2\n"

failures = [
    ("raw", silversmith.Rejected, 1, "rejected: cut-off.json, invalid.json (schema, truncated)"),
    ("absent", silversmith.Failed, 2, "absent: No such file"),
]
for folder, expected, status, words in failures:
    try:
        silversmith.run(folder, cwd=weather)
    except expected as error:
        assert error.result.status == status and words in str(error), error
    else:
        raise AssertionError(f"{folder} raised nothing")
assert silversmith.errors(cwd=weather).status == 1
print("ok: the Python module")
