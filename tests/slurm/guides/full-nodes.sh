#!/bin/bash
#SBATCH --job-name=flow
#SBATCH --time=0:20:0
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=128
#SBATCH --cpus-per-task=1
#SBATCH --account=t01
#SBATCH --partition=standard
#SBATCH --qos=standard
export OMP_NUM_THREADS=1 SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK
echo "= $SLURM_NTASKS tasks as $SLURM_TASKS_PER_NODE"
srun --ntasks=8 --ntasks-per-node=2 --distribution=block:block --hint=nomultithread printenv SLURM_NODEID | sort | uniq -c | awk '{print "= node", $2, "has", $1}'
#> 512 tasks as 128(x4)
#> node 0 has 2
#> node 1 has 2
#> node 2 has 2
#> node 3 has 2
