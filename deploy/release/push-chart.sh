#!/usr/bin/env bash
# Publishes the chart that package-chart.sh left in DIRECTORY. Helm adds /headroom to the address.
source "$(dirname "$0")/common.sh"

[[ $# -eq 2 && $1 == oci://?* ]] || usage 'oci://REGISTRY/PATH DIRECTORY'
package=$2/headroom-$version.tgz
[ -f "$package" ] || fail "there is no file '$package'; package-chart.sh makes it"

helm push "$package" "$1"
