#!/usr/bin/env bash
# Builds the image REPOSITORY:VERSION-ARCHITECTURE, and checks that it starts.
source "$(dirname "$0")/common.sh"

[[ $# -eq 2 && $2 =~ ^(amd64|arm64)$ ]] || usage 'REPOSITORY {amd64|arm64}'
require_repository "$1"
image=$1:$version-$2 platform=linux/$2

# An attestation would make the image a list of manifests, which join-images.sh could not put in another.
export BUILDX_NO_DEFAULT_ATTESTATIONS=1
engine build --platform "$platform" --file "$root/deploy/Containerfile" --tag "$image" "$root"
# As OpenShift runs it: with a UID that the image does not know.
engine run --rm --platform "$platform" --read-only --user 1000680000:0 "$image" --version
