#!/bin/bash
# postgres.sh server|client. The client commits ROWS rows, each until it is acknowledged, and lists what the table has.
set -eu

if [ "$1" = server ]; then
    export PGDATA=${DATABASE:-/tmp}/database
    [ "$(id -u)" = 0 ] && mkdir -p -m 777 "${DATABASE:-/tmp}" && exec setpriv --reuid nobody --regid 65534 --clear-groups bash "$0" server
    [ -e $PGDATA/PG_VERSION ] || { initdb --no-sync --auth trust --username app --locale C && sync; }
    echo "host all all 127.0.0.0/8 trust" >> $PGDATA/pg_hba.conf
    rm -f $PGDATA/postmaster.pid # a real reboot would give its process id to another program
    exec postgres -h db -k "" -c shared_buffers=4MB -c dynamic_shared_memory_type=mmap
fi

sql() {
    until psql --quiet --tuples-only --no-align --set ON_ERROR_STOP=1 \
        "host=db user=app dbname=postgres connect_timeout=2 tcp_user_timeout=2000 keepalives_idle=2" <<< "$1"
    do sleep 1; done
}
sql "set synchronous_commit = on; create table if not exists rows (n integer primary key, filler text)"
for first in $(seq 1 10 "${ROWS:-40}"); do
    sql "$(for n in $(seq $first $((first + 9))); do
        echo "insert into rows values ($n, repeat(md5('$n'), 60)) on conflict do nothing; select pg_sleep(0.03);"
    done)" > /dev/null
done
sql "select n, md5(filler) from rows order by n" > rows.txt
