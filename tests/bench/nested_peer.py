"""Flattens one JSON Lines file with flatterer on two threads, and prints the seconds: `nested_peer.py FILE OUT`."""

import sys
import time

import flatterer

if __name__ == "__main__":
    started = time.perf_counter()
    flatterer.flatten(sys.argv[1], sys.argv[2], ndjson=True, threads=2, force=True, main_table_name="orders")
    print(f"{time.perf_counter() - started:.3f}")
