#!/bin/bash
#SBATCH --job-name=chunks
#SBATCH --array=4998-5000
#SBATCH --requeue
#SBATCH --partition=scavenge
echo "= chunk $SLURM_ARRAY_TASK_ID of $SLURM_ARRAY_TASK_MAX"
#> chunk 4998 of 5000
#> chunk 4999 of 5000
#> chunk 5000 of 5000
