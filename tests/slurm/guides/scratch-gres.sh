#!/bin/bash
#SBATCH --cpus-per-task=4
#SBATCH --gres=lscratch:200
#SBATCH --mem=8g
set -e
cd "$TMPDIR"
seq 100 >numbers; sort -rn numbers | head -n 1 | sed 's/^/= largest /'
#> largest 100
