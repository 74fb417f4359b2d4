#!/bin/bash
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=2
#SBATCH --switches=1@10:00
srun printenv SLURMD_NODENAME | sort >hosts.$SLURM_JOB_ID
echo "= $(wc -l <hosts.$SLURM_JOB_ID) slots on $(uniq hosts.$SLURM_JOB_ID | wc -l) hosts"
#> 6 slots on 3 hosts
