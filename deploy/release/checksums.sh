#!/usr/bin/env bash
# Writes DIRECTORY/SHA256SUMS, for every other file in DIRECTORY.
source "$(dirname "$0")/common.sh"

[ $# -eq 1 ] || usage DIRECTORY
directory=$1

names=()
for file in "$directory"/*; do
  if [[ -f $file && ${file##*/} != SHA256SUMS ]]; then
    names+=("${file##*/}")
  fi
done
[ ${#names[@]} -gt 0 ] || fail "there are no files in '$directory'"

# Bare names, so that the check works wherever the files are downloaded.
(CDPATH='' cd "$directory" && sha256sum -- "${names[@]}" >SHA256SUMS)
