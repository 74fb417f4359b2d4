#!/bin/bash
#SBATCH --ntasks=4
#SBATCH --cpus-per-task=2
#SBATCH --mem-per-cpu=1G
start=$SECONDS
for i in $(seq 8); do
  srun --exclusive -N1 -n1 -c2 sleep 10 &
done
wait
echo "= $(((SECONDS - start) / 10)) rounds"
#> 2 rounds
