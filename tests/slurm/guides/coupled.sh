#!/bin/bash
#SBATCH --time=15
#SBATCH --nodes=1 --ntasks=1 --cpus-per-task=8 --gres=gpu:1
#SBATCH hetjob
#SBATCH --nodes=1 --ntasks=3 --cpus-per-task=2
echo "= $SLURM_HET_SIZE parts of $SLURM_NTASKS_HET_GROUP_0 and $SLURM_NTASKS_HET_GROUP_1"
srun sh -c 'echo "= ocean $SLURM_PROCID"' : sh -c 'echo "= air $SLURM_PROCID"'
#> 2 parts of 1 and 3
#> ocean 0
#> air 1
#> air 2
#> air 3
