#!/usr/bin/env bash
# Builds the command's wheel and archive for this machine, and prints their paths: dist.sh [--debug]
set -euo pipefail
cd "$(dirname "$0")/../.."

case "${1:-}" in
"") profile=release ;;
--debug) profile=dev ;;
*)
    echo "usage: $0 [--debug]" >&2
    exit 2
    ;;
esac

target="${CARGO_TARGET_DIR:-$PWD/target}"
stage="$(mktemp -d)"
trap 'rm -rf "$stage"' EXIT
PATH="$(python3 tests/services/services.py tools):$PATH"

# zig links against an old glibc, so that the program also runs on systems older than this one.
portable=()
if [[ "$(uname)" == Linux ]]; then
    portable=(--zig --compatibility manylinux_2_28)
fi
maturin build --manifest-path functions/local/Cargo.toml --profile "$profile" --out "$stage" "${portable[@]}" >&2
wheel="$(basename "$stage"/*.whl)"

# The archive holds the wheel's program.
python3 -m zipfile --extract "$stage/$wheel" "$stage/wheel"
program="$(echo "$stage"/wheel/*.data/scripts/silversmith)"
chmod +x "$program"
name="$("$program" --version | tr ' ' -)-$(rustc --print host-tuple)"
root="$stage/$name"
mkdir -p "$root"/{bin,share/{bash-completion/completions,zsh/site-functions,fish/vendor_completions.d,silversmith}}
cp "$program" "$root/bin"
"$program" completions bash >"$root/share/bash-completion/completions/silversmith"
"$program" completions zsh >"$root/share/zsh/site-functions/_silversmith"
"$program" completions fish >"$root/share/fish/vendor_completions.d/silversmith.fish"
# Only what is committed, so that nobody's own data travels along with the examples.
mkdir "$stage/source"
git archive HEAD | tar -x -C "$stage/source"
for part in "$stage"/source/{README.md,CHANGELOG.md,docs,examples,events}; do
    cp -R "$part" "$root/share/silversmith"
done

mkdir -p "$target/dist"
tar -czf "$target/dist/$name.tar.gz" -C "$stage" "$name"
mv "$stage/$wheel" "$target/dist"
printf '%s\n' "$target/dist/$wheel" "$target/dist/$name.tar.gz"
