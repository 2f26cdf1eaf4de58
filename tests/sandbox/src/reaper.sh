#!/bin/sh
# Waits for standard input to close, which happens however the owner ends, then removes a sandbox.
group=$1
directory=$2
trap '' HUP INT TERM
read -r _

# Postgres first, and gently: its children leave the process group, and SIGKILL leaks shared memory.
for file in "$directory"/postgres-*/data/postmaster.pid; do
    [ -f "$file" ] || continue
    read -r pid <"$file"
    kill -s CONT "$pid" || continue
    kill -s QUIT "$pid"
    tries=0
    while [ -f "$file" ] && [ $((tries += 1)) -lt 200 ]; do sleep 0.05; done
done

kill -s KILL -- "-$group"
# A dying process can still create a file.
rm -rf "$directory" || { sleep 1 && rm -rf "$directory"; }
