#!/bin/bash
# Starts Postgres from the same variables as the image `postgres`, as any UID.
set -euo pipefail

if [ ! -s "$PGDATA/PG_VERSION" ]; then (
  # initdb wants a name for its UID.
  echo "postgres:x:$(id -u):$(id -g)::/tmp:/bin/false" >/tmp/passwd
  echo "postgres:x:$(id -g):" >/tmp/group
  read -ra options <<<"${POSTGRES_INITDB_ARGS:-}"
  export LD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_PASSWD=/tmp/passwd NSS_WRAPPER_GROUP=/tmp/group
  initdb --username "$POSTGRES_USER" --pwfile <(echo "$POSTGRES_PASSWORD") "${options[@]}"
  echo "host all all all scram-sha-256" >>"$PGDATA/pg_hba.conf"
  echo "CREATE DATABASE \"$POSTGRES_DB\"" | postgres --single postgres >/dev/null
) fi
exec postgres -c listen_addresses='*' "$@"
