#!/bin/bash
#SBATCH --ntasks=3
#SBATCH --time=5
echo "steps 500" >input.txt
srun sh -c 'read -r what n; echo "= task $SLURM_PROCID does $n $what"' <input.txt
#> task 0 does 500 steps
#> task 1 does 500 steps
#> task 2 does 500 steps
