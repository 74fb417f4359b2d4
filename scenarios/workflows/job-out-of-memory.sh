# Runs one job, and submits it again with more memory if it fails.
mode=$1

has_failed() {
    if [ "$mode" = --any-end ]; then
        ! [[ $1 =~ ^(|PENDING|CONFIGURING|RUNNING|SUSPENDED|COMPLETING|REQUEUED)$ ]]
    else
        [[ $1 =~ ^(FAILED|CANCELLED|TIMEOUT|NODE_FAIL) ]]
    fi
}

for memory in 2G 8G; do
    job=$(sbatch --parsable --job-name=solve --mem=$memory --wrap 'echo 42 >result.txt') || exit
    while sleep 5m; do
        state=$(sacct -nXP -j "$job" -o state)
        [ "$state" = COMPLETED ] && exit
        has_failed "$state" && break
    done
done
exit 1
