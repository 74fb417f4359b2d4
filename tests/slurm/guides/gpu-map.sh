#!/bin/bash
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --time=30
srun --gpu-bind=map_gpu:3,2,1,0 sh -c 'echo "= task $SLURM_LOCALID has $CUDA_VISIBLE_DEVICES"'
#> task 0 has 3
#> task 1 has 2
#> task 2 has 1
#> task 3 has 0
