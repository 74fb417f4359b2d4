#!/bin/bash
#SBATCH --reservation=course
#SBATCH --account=training
#SBATCH --exclude=cn[017-020]
#SBATCH --ntasks=2
#SBATCH --time=10:00
echo "= $SLURM_NTASKS tasks in $SLURM_JOB_RESERVATION"
#> 2 tasks in course
