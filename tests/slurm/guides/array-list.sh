#!/bin/bash
#SBATCH --array=1-5:2%2
#SBATCH --output=array_%A_%3a.out
#SBATCH --time=10
#SBATCH --mem-per-cpu=500
sample=$(printf '%s\n' ant bee cat dog eel | sed -n "${SLURM_ARRAY_TASK_ID}p")
echo "= $sample is one of $SLURM_ARRAY_TASK_COUNT"
#> ant is one of 3
#> cat is one of 3
#> eel is one of 3
