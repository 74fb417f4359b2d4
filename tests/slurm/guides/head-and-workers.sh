#!/bin/bash
#SBATCH --nodes=3
#SBATCH --tasks-per-node=1
#SBATCH --cpus-per-task=40
#SBATCH --mem-per-cpu=1GB
nodes=($(scontrol show hostnames))
srun --nodes=1 --ntasks=1 -w "${nodes[0]}" sh -c 'echo "= head with $SLURM_CPUS_PER_TASK"; sleep 20' &
sleep 5
for node in "${nodes[@]:1}"; do
  srun --nodes=1 --ntasks=1 -w "$node" sh -c 'echo "= worker with $SLURM_CPUS_PER_TASK"' &
done
wait
#> head with 40
#> worker with 40
#> worker with 40
