#!/bin/bash
#SBATCH -J wide
#SBATCH -o wide.o%j.out
#SBATCH -p normal
#SBATCH -N 64
#SBATCH -n 3584
#SBATCH -t 24:00:00
echo "= $SLURM_JOB_NUM_NODES nodes, $(scontrol show hostnames | sort -u | wc -l) names, $SLURM_NTASKS tasks"
#> 64 nodes, 64 names, 3584 tasks
