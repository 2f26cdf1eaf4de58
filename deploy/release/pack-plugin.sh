#!/usr/bin/env bash
# Packs a built plugin and the license as DIRECTORY/kubectl-headroom-PLATFORM.tar.gz.
source "$(dirname "$0")/common.sh"

# The krew manifest reads the system and the architecture back from the archive's name.
[[ $# -eq 3 && $1 =~ ^(linux|darwin)-(amd64|arm64)$ ]] || usage '{linux|darwin}-{amd64|arm64} BINARY DIRECTORY'
platform=$1 binary=$2 directory=$3
[ -f "$binary" ] || fail "there is no file '$binary'; build-plugin.sh makes one"

staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
install -m 755 "$binary" "$staging/kubectl-headroom"
install -m 644 "$root/LICENSE" "$staging/LICENSE"

mkdir -p "$directory"
# Without the variable, macOS's tar adds a ._ file for each file's attributes.
COPYFILE_DISABLE=1 tar -czf "$directory/kubectl-headroom-$platform.tar.gz" -C "$staging" LICENSE kubectl-headroom
