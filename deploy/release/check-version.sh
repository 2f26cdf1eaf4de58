#!/usr/bin/env bash
# Checks that a tag such as v0.2.0 names the version of the crate and of the chart.
source "$(dirname "$0")/common.sh"

[ $# -eq 1 ] || usage TAG
tag=$1

[ "$tag" = "v$version" ] || fail "the tag is $tag, but Cargo.toml has version $version, whose tag is v$version"
for key in version appVersion; do
  found=$(sed -n "s/^$key: //p" "$root/deploy/helm/headroom/Chart.yaml")
  [ "$found" = "$version" ] || fail "the tag is $tag, but Chart.yaml has $key $found"
done
