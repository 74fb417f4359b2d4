#!/bin/bash
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=6
#SBATCH --mem=32000M
#SBATCH --time=0-03:00
#SBATCH --output=%N-%j.out
echo "= device $CUDA_VISIBLE_DEVICES, $SLURM_GPUS_ON_NODE on the node"
#> device 0, 1 on the node
