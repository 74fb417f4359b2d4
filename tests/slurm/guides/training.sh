#!/bin/bash
#SBATCH --job-name=ddp
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=96
#SBATCH --mem=0
#SBATCH --exclusive
#SBATCH --wait-all-nodes=1
#SBATCH --output=logs/%x-%j.out
nodes=($(scontrol show hostnames "$SLURM_JOB_NODELIST"))
export MASTER_ADDR=${nodes[0]} MASTER_PORT=$((10000 + SLURM_JOB_ID % 10000))
srun --wait=60 --kill-on-bad-exit=1 bash -c '[ $SLURMD_NODENAME = $MASTER_ADDR ] && role=leader; echo "= ${role:-follower} $SLURM_PROCID of $SLURM_NNODES has $CUDA_VISIBLE_DEVICES"'
#> leader 0 of 2 has 0,1,2,3,4,5,6,7
#> follower 1 of 2 has 0,1,2,3,4,5,6,7
