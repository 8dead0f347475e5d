# Runs one throwaway cluster until standard input closes, then stops it and removes its folder.
# The pipe closes however its owner ends, so the cluster goes even when the owner is killed.
programs=$1 folder=$2
shift 2
trap '' HUP PIPE
exec 2>>"$folder/log"

server=
if "$programs/initdb" --pgdata="$folder/data" --username=rerace --auth=trust --encoding=UTF8 \
    --locale=C --wal-segsize=1 --no-sync </dev/null >/dev/null; then
    # From version 18 on, processes in the background would do the reading.
    if [ "$(cat "$folder/data/PG_VERSION")" -ge 18 ]; then set -- "$@" -c io_method=sync; fi
    "$programs/postgres" -D "$folder/data" -k "$folder" "$@" </dev/null >/dev/null &
    server=$!
else
    echo "FATAL: initdb failed" >&2
fi

read -r _
# A server that has only just started still ignores the signal.
while [ -n "$server" ] && kill -QUIT "$server" 2>/dev/null; do sleep 0.02; done
rm -rf -- "$folder"
