#!/bin/bash -l
#SBATCH --export=NONE
#SBATCH --get-user-env
#SBATCH --ntasks=2
#SBATCH --clusters=serial
#SBATCH --time=00:10:00
unset SLURM_EXPORT_ENV
export INPUT=water
srun sh -c 'echo "= task $SLURM_PROCID reads $INPUT"'
#> task 0 reads water
#> task 1 reads water
