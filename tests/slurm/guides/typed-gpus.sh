#!/bin/bash
#SBATCH --partition=gpu
#SBATCH --gpus-per-node=a100:2
#SBATCH --cpus-per-gpu=9
#SBATCH --mem-per-gpu=60G
#SBATCH --time=8:00:00
echo "= devices $CUDA_VISIBLE_DEVICES, $SLURM_CPUS_ON_NODE cores, asked as $SLURM_GPUS_PER_NODE"
#> devices 0,1, 18 cores, asked as a100:2
