#!/bin/bash
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=48
#SBATCH --mem-per-cpu=2G
#SBATCH --hint=nomultithread
#SBATCH --time=0-02:00
export OMP_NUM_THREADS=${SLURM_CPUS_PER_TASK:-1} OMP_PLACES=cores
srun --cpu-bind=cores sh -c 'echo "= $OMP_NUM_THREADS threads"'
#> 48 threads
