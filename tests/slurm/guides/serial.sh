#!/bin/bash -l
#SBATCH --job-name=serial_test
#SBATCH --mail-type=END,FAIL
#SBATCH --mail-user=someone@example.org
#SBATCH --ntasks=1
#SBATCH --mem=1gb
#SBATCH --time=00:05:00
#SBATCH --output=serial_test_%j.log
pwd; hostname; date
echo "= $SLURM_JOB_NAME has $SLURM_CPUS_ON_NODE core and $SLURM_MEM_PER_NODE MB"
#> serial_test has 1 core and 1024 MB
