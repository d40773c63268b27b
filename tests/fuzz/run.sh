#!/usr/bin/env bash
# Fuzzes one target (parser or path) for so many seconds: run.sh TARGET SECONDS. Needs `cargo install cargo-fuzz`.
set -euo pipefail
cd "$(dirname "$0")/../.."

corpus="target/fuzz/$1"
mkdir -p "$corpus"
cp Cargo.lock tests/fuzz/
python3 - "$1" "$corpus" <<'PYTHON'
import json, pathlib, sys
cases = map(json.loads, pathlib.Path("tests/cases/reading.jsonl").read_text().splitlines())
inputs = [chr(choice) + case["input"] for case in cases if "input" in case for choice in (0, 1)]
inputs += ['\x03{"b": 1, "a": [1, {}]}', '\x04[{"a": [[1]]}]\n[', '\x06{"a": [[1]], "b": [2]}\n{']
inputs += [chr(choice) + '{"a": [{"b": [1], "c": "x"}, 2], "b": 1, "c": {"k": 1.5}}' for choice in range(12, 16)]
inputs += ["\0" + json.dumps('é "日"\n\\🎉 and more' * 4)]
paths = ["$.a[*]['b\\'\\u0041'][-1]", "$.a[?@.a[0] >= 1].*~", "$.a[2] == 'a' && !($[''] < 1e1 || $.b)"]
for number, seed in enumerate(inputs if sys.argv[1] == "parser" else paths):
    pathlib.Path(sys.argv[2], f"seed-{number}").write_text(seed, encoding="utf-8")
PYTHON
# The parser has no unsafe code, so no sanitizer is needed, and with none the stable compiler will do.
exec cargo fuzz run --fuzz-dir tests/fuzz --target-dir target --sanitizer none --debug-assertions "$1" "$corpus" -- \
    -max_total_time="$2" -max_len=1024 -timeout=10 -artifact_prefix="$corpus-" -print_final_stats=1
