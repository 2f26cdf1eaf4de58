# shellcheck shell=bash
# Sourced by every script here. macOS runs some of them, so they keep to bash 3.2.
set -euo pipefail

# The scripts never change directory, so a relative path means what it means to the caller.
root=$(CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck disable=SC2034 # The scripts read it.
version=$(sed -n '/^\[package\]/,/^\[/s/^version = "\(.*\)"$/\1/p' "$root/Cargo.toml")

usage() {
  echo "usage: $0 $1" >&2
  exit 2
}

fail() {
  echo "${0##*/}: $1" >&2
  exit 1
}

engine() {
  "${CONTAINER_ENGINE:-docker}" "$@"
}

require_repository() {
  local pattern='^([a-z0-9.-]+(:[0-9]+)?/)?[a-z0-9._-]+(/[a-z0-9._-]+)*$'
  [[ $1 =~ $pattern ]] ||
    fail "'$1' is not an image repository in lower case and without a tag, such as registry.example.com/headroom"
}
