#!/usr/bin/env bash
# Publishes the image that build-image.sh made.
source "$(dirname "$0")/common.sh"

[[ $# -eq 2 && $2 =~ ^(amd64|arm64)$ ]] || usage 'REPOSITORY {amd64|arm64}'
require_repository "$1"

engine push "$1:$version-$2"
