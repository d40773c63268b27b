#!/usr/bin/env bash
# Builds, installs the peers, starts the servers and runs main.py with these arguments. Needs Linux and GNU time.
set -euo pipefail
cd "$(dirname "$0")/../.."

if [[ ! -x /usr/bin/time ]]; then
    echo "The benchmark measures memory with GNU time: install the package named time." >&2
    exit 2
fi
cargo build --locked --release --bins --examples
peers=target/bench/peers
if ! cmp --silent tests/bench/requirements.txt "$peers/requirements.txt"; then
    python3 -m venv --clear "$peers"
    "$peers/bin/pip" install --quiet --requirement tests/bench/requirements.txt
    cp tests/bench/requirements.txt "$peers/"
fi
exec python3 tests/services/services.py run "$peers/bin/python" tests/bench/main.py "$@"
