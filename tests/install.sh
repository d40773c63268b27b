#!/usr/bin/env bash
# Installs the command outside the checkout, from its archive, its wheel and with `cargo install --git`, and runs the
# weather example with each: install.sh [--debug].
# Cargo installs the last commit, not the working tree.
set -euo pipefail
repository="$(cd "$(dirname "$0")/.." && pwd)"
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$repository/target}"
unset "${!SILVERSMITH_@}"

elsewhere="$(mktemp -d)"
trap 'rm -rf "$elsewhere"' EXIT
cd "$elsewhere"

runs_the_example() {
    local prefix="$1" example="$elsewhere/archive/share/silversmith/examples/weather" status=0
    "$prefix/bin/silversmith" run "$example/raw" --config "$example/silversmith.toml" --out "$prefix/out" || status=$?
    # Two of the five files are meant to be rejected.
    test "$status" -eq 1
    diff <(cd "$prefix/out" && find csv error silver -type f ! -path '*/.*' | LC_ALL=C sort) - <<'END'
csv/weather/clean.json.csv
csv/weather/single-quoted.json.csv
csv/weather/utf-16.json.csv
error/cut-off.json
error/cut-off.json.error.json
error/invalid.json
error/invalid.json.error.json
silver/clean.json
silver/single-quoted.json
silver/utf-16.json
END
    grep -qFx "St. John's,1700000120,-52.7093,47.5649,-1.5,93,,light snow,false" \
        "$prefix/out/csv/weather/single-quoted.json.csv"
    echo "ok: installed in $prefix"
}

built="$("$repository/functions/local/dist.sh" "$@")"
{ read -r wheel && read -r archive; } <<<"$built"
mkdir archive
tar -xzf "$archive" -C archive --strip-components 1
runs_the_example "$elsewhere/archive"

python3 -m venv wheel
wheel/bin/pip install --quiet --no-index "$wheel"
runs_the_example "$elsewhere/wheel"
wheel/bin/python "$repository/tests/python_module.py" "$elsewhere/archive/share/silversmith/examples"
wheel/bin/pip install --quiet --no-index --target vendored "$wheel"
PYTHONPATH=vendored python3 -c 'import silversmith; assert silversmith.executable().match("vendored/bin/*")'

cargo install --locked "$@" --git "file://$repository" --root "$elsewhere/cargo" silversmith
runs_the_example "$elsewhere/cargo"
