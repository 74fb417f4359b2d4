#!/bin/bash
# Runs an array of three tasks, and sorts what they wrote. It survives every temporary fault, or stops and says why.
# test_planted.py plants one bug in it at a time.
main() {
    set -o pipefail
    ask() { until "$@"; do sleep 30; done; }
    busy() { [ -n "$(ask squeue -h -n parts)" ]; }
    states() { ask sacct -nXP --name parts -o State; }
    stop() { echo "stopped: $1" >&2; exit 1; }
    task='n=$SLURM_ARRAY_TASK_ID; echo begun > part$n.txt && sleep 10m && echo $n >> part$n.txt'

    exec 9> lock && flock 9
    until busy || { sleep 2m; [ -e part0.txt ]; } || sbatch -J parts --array 0-2 --wrap "$task"; do sleep 30; done
    while busy; do sleep 2m; done
    until ended=$(states | grep -E 'COMPLETED|FAIL|CANCELLED|TIMEOUT|OUT_OF'); [ "$(wc -l <<< "$ended")" = 3 ]; do
        sleep 2m
    done
    grep -qv COMPLETED <<< "$ended" && stop "a task has failed"
    cat part0.txt part1.txt part2.txt | sort > total.txt || stop "cannot merge the parts"
    exit 0
}
main
