"""dlt's REST source into JSON Lines: `extract_peer.py URL FOLDER` prints its seconds, without start-up and imports.

In dlt's favour, it neither compresses nor unnests, and takes no string for a timestamp.
"""

import importlib
import os
import sys
import time
from types import ModuleType
from typing import Any


def import_dlt(folder: str) -> tuple[ModuleType, ModuleType]:
    """dlt and its REST source."""
    os.environ.update(
        RUNTIME__DLTHUB_TELEMETRY="false",
        DO_NOT_TRACK="1",
        DATA_WRITER__DISABLE_COMPRESSION="true",
        DLT_DATA_DIR=f"{folder}/dlt",
    )
    # Only now, since dlt reads its telemetry setting when it is imported.
    return importlib.import_module("dlt"), importlib.import_module("dlt.sources.rest_api")


def write_lines(dlt: ModuleType, source: Any, folder: str) -> None:
    source.schema.remove_type_detection("iso_timestamp")
    pipeline = dlt.pipeline("bench", destination=dlt.destinations.filesystem(f"{folder}/out"), dataset_name="shop")
    pipeline.run(source, loader_file_format="jsonl")


def main(url: str, folder: str) -> None:
    dlt, rest_api = import_dlt(folder)
    started = time.perf_counter()
    base_url, path = url.rsplit("/", 1)
    endpoint = {
        "path": path,
        "data_selector": "data",
        "paginator": {"type": "json_link", "next_url_path": "next"},
        "incremental": {
            "start_param": "updated_since",
            "cursor_path": "updated_at",
            "initial_value": "1970-01-01T00:00:00Z",
        },
    }
    resource = {"name": "orders", "primary_key": "id", "endpoint": endpoint}
    source = rest_api.rest_api_source({"client": {"base_url": base_url}, "resources": [resource]}, max_table_nesting=0)
    write_lines(dlt, source, folder)
    print(time.perf_counter() - started)


if __name__ == "__main__":
    main(*sys.argv[1:])
