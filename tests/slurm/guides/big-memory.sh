#!/bin/bash
#SBATCH -p bigmem
#SBATCH -n 1
#SBATCH -c 16
#SBATCH --mem=1500G
#SBATCH -t 2-00:00:00
echo "= $((SLURM_MEM_PER_NODE / 1024)) GiB for $SLURM_CPUS_PER_TASK threads"
#> 1500 GiB for 16 threads
