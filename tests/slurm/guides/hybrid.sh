#!/bin/bash
#SBATCH -N 2
#SBATCH -C cpu
#SBATCH -q regular
#SBATCH -t 01:30:00
#SBATCH -L scratch,cfs
#SBATCH --exclusive
export OMP_NUM_THREADS=8 OMP_PROC_BIND=spread
srun -n 4 -c 16 --cpu_bind=cores sh -c 'echo "= rank $SLURM_PROCID on node $SLURM_NODEID with $SLURM_CPUS_PER_TASK"'
#> rank 0 on node 0 with 16
#> rank 1 on node 0 with 16
#> rank 2 on node 1 with 16
#> rank 3 on node 1 with 16
