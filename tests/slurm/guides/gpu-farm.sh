#!/bin/bash
#SBATCH --nodes=1
#SBATCH --ntasks=4
#SBATCH --gpus=4
#SBATCH --mem=40G
for i in 1 2 3 4; do
  srun --exact -n1 --gpus=1 --mem=10G sh -c 'echo "= a step has $CUDA_VISIBLE_DEVICES"; sleep 5' &
done
wait
#> a step has 0
#> a step has 1
#> a step has 2
#> a step has 3
