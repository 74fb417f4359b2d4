#!/bin/bash
#SBATCH --ntasks=2
#SBATCH --time-min=10
#SBATCH --time=12:00:00
#SBATCH --comment="nightly build"
#SBATCH --no-requeue
#SBATCH --nice=100
srun --job-name=first true
srun --job-name=second -n1 sh -c 'exit 3'
echo "= the step gave $?"
sleep 5
sacct -j "$SLURM_JOB_ID" -nP -o jobname,state,exitcode | sed -n '/^first\|^second/s/^/= /p'
#> the step gave 3
#> first|COMPLETED|0:0
#> second|FAILED|3:0
