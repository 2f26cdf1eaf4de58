#!/usr/bin/env bash
# Compiles the plugin for one Rust target, and prints the binary's path.
source "$(dirname "$0")/common.sh"

[ $# -eq 1 ] || usage RUST_TARGET
target=$1
target_directory=${CARGO_TARGET_DIR:-$root/target}

# ring has C in it, which must be compiled against the same libc.
if [[ $target == *-musl ]]; then
  export TARGET_CC=${TARGET_CC:-musl-gcc}
fi
cargo build --release --locked --manifest-path "$root/Cargo.toml" --target-dir "$target_directory" \
  --target "$target" --package headroom --no-default-features --bin kubectl-headroom >&2
echo "$target_directory/$target/release/kubectl-headroom"
