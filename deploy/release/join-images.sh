#!/usr/bin/env bash
# Publishes REPOSITORY:VERSION as the list of the two images that push-image.sh published.
source "$(dirname "$0")/common.sh"

[ $# -eq 1 ] || usage REPOSITORY
require_repository "$1"
image=$1:$version

# The engine keeps the list of an earlier run, and would refuse to make it again.
engine manifest rm "$image" >/dev/null 2>&1 || true
engine manifest create "$image" "$image-amd64" "$image-arm64"
engine manifest push "$image"
