"""dlt's REST source with a parallel child: `children_peer.py URL FOLDER` prints its seconds, without start-up."""

import sys
import time

from extract_peer import import_dlt, write_lines


def main(url: str, folder: str) -> None:
    dlt, rest_api = import_dlt(folder)
    started = time.perf_counter()
    issues = {"path": "issues", "data_selector": "data", "paginator": {"type": "json_link", "next_url_path": "next"}}
    comments = {"path": "issues/{resources.issues.number}/comments", "data_selector": "$", "paginator": "single_page"}
    resources = [
        {"name": "issues", "endpoint": issues},
        {"name": "comments", "endpoint": comments, "include_from_parent": ["number"], "parallelized": True},
    ]
    source = rest_api.rest_api_source({"client": {"base_url": url}, "resources": resources}, max_table_nesting=0)
    write_lines(dlt, source, folder)
    print(time.perf_counter() - started)


if __name__ == "__main__":
    main(*sys.argv[1:])
