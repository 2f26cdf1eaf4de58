#!/usr/bin/env bash
# Packages the chart as DIRECTORY/headroom-VERSION.tgz, with REPOSITORY as its default image.
source "$(dirname "$0")/common.sh"

[ $# -eq 2 ] || usage 'REPOSITORY DIRECTORY'
require_repository "$1"
repository=$1 directory=$2
chart=$root/deploy/helm/headroom

# `helm package` cannot set a value, so a copy is edited.
staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
cp -R "$chart" "$staging/headroom"
line="  repository: \"$repository\""
sed "/^image:/,/^[a-z]/s|^  repository: .*|$line|" "$chart/values.yaml" >"$staging/headroom/values.yaml"
grep -qFx "$line" "$staging/headroom/values.yaml" || fail "found no image.repository in $chart/values.yaml"

helm package "$staging/headroom" --destination "$directory"
