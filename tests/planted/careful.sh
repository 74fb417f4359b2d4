#!/bin/bash
# Has two jobs make two parts, and delivers their sum. It survives every temporary fault, or stops and says why.
# test_planted.py plants one bug in it at a time. It is one function, so that bash reads it whole.
main() {
    ask() { until "$@"; do sleep 30; done; }
    busy() { [ -n "$(ask squeue -h -n "$1")" ]; }
    arrives() { for _ in 1 2 3 4 5; do [ -e "$1" ] && return; sleep 20; done; false; }
    submit() {
        until busy "$1" || sbatch -J "$1" --wrap "echo $1 > $1.tmp && mv $1.tmp $1.txt"; do sleep 30; done
    }
    stop() { ask scancel --me; echo "stopped: $1" >&2; exit 1; }

    for part in a b; do
        busy $part || arrives $part.txt || submit $part
    done
    for part in a b; do
        while busy $part; do sleep 60; done
        arrives $part.txt || stop "$part has failed"
    done
    if [ ! -e sum.txt ]; then
        cat a.txt b.txt > sum.tmp && mv sum.tmp sum.txt || stop "cannot write the sum"
    fi
    cp sum.txt total.txt && cmp sum.txt total.txt || stop "cannot deliver the sum"
    exit 0
}
main
