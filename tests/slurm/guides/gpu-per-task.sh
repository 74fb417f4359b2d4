#!/bin/bash
#SBATCH -A m0000_g
#SBATCH -C gpu&hbm80g
#SBATCH -N 2
#SBATCH --ntasks-per-node=4
#SBATCH -c 32
#SBATCH --gpus-per-task=1
#SBATCH --gpu-bind=none
export SLURM_CPU_BIND=cores
srun sh -c 'echo "= node $SLURM_NODEID sees $CUDA_VISIBLE_DEVICES"' | sort -u
#> node 0 sees 0,1,2,3
#> node 1 sees 0,1,2,3
