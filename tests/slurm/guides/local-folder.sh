#!/bin/bash
#SBATCH --account=def-someone
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --tmp=100G
set -eu
srun --ntasks="$SLURM_NNODES" --ntasks-per-node=1 sh -c 'mkdir "$SLURM_TMPDIR/data" && echo $SLURM_NODEID >"$SLURM_TMPDIR/data/part"'
srun sh -c 'echo "= node $SLURM_NODEID reads $(cat "$SLURM_TMPDIR/data/part")"'
#> node 0 reads 0
#> node 1 reads 1
