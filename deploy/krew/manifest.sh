#!/usr/bin/env bash
# Prints the krew manifest for a release whose plugin archives are in DIRECTORY.
set -euo pipefail

if [ $# -ne 3 ]; then
  echo "usage: $0 TAG REPOSITORY_URL DIRECTORY" >&2
  exit 2
fi
tag=$1 homepage=$2 directory=$3

archives=("$directory"/kubectl-headroom-*-*.tar.gz)
if [ ! -f "${archives[0]}" ]; then
  echo "${0##*/}: there is no archive of the plugin in '$directory'; pack-plugin.sh makes one" >&2
  exit 1
fi

sed -e 1d -e "s|@TAG@|$tag|" -e "s|@HOMEPAGE@|$homepage|" "$(dirname "$0")/headroom.yaml"
for archive in "${archives[@]}"; do
  name=$(basename "$archive")
  IFS=- read -r _ _ os arch <<<"${name%.tar.gz}"
  digest=$(sha256sum <"$archive")
  cat <<PLATFORM
    - selector:
        matchLabels: {os: $os, arch: $arch}
      uri: $homepage/releases/download/$tag/$name
      sha256: "${digest%% *}"
      bin: kubectl-headroom
PLATFORM
done
