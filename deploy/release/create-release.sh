#!/usr/bin/env bash
# Publishes the GitHub release of a pushed tag, with every file in DIRECTORY.
source "$(dirname "$0")/common.sh"

[ $# -eq 2 ] || usage 'TAG DIRECTORY'
tag=$1 directory=$2
"$root/deploy/release/check-version.sh" "$tag"
[ -f "$directory/SHA256SUMS" ] || fail "there is no file '$directory/SHA256SUMS'; checksums.sh makes it"
(CDPATH='' cd "$directory" && sha256sum --check SHA256SUMS)

# Without --verify-tag, gh would make a missing tag from the default branch.
gh release create "$tag" --verify-tag --generate-notes "$directory"/*
