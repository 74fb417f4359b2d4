#!/bin/bash
# A job computes a result, and this script then copies it to the archive.
set -eu
sbatch --wait --time=30 --wrap 'seq 10000 > result.dat'
mkdir -p archive

for try in 1 2 3; do
    cp result.dat archive/result.dat
    if [ "${1:-}" != --verify ] || cmp result.dat archive/result.dat; then
        echo "archived"
        exit 0
    fi
    echo "try $try: archive/result.dat differs from result.dat" >&2
done
exit 1
