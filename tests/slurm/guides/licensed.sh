#!/bin/bash
#SBATCH --licenses=abaqus@flex:12
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=8
#SBATCH --constraint="[skylake|cascadelake]"
unset SLURM_GTIDS
echo "= $SLURM_NTASKS cores with $SLURM_JOB_LICENSES"
#> 8 cores with abaqus@flex:12
