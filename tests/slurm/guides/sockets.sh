#!/bin/bash
#SBATCH --nodes=2
#SBATCH --sockets-per-node=2
#SBATCH --ntasks-per-socket=2
#SBATCH --ntasks=8
#SBATCH --threads-per-core=1
#SBATCH --distribution=cyclic:cyclic
srun sh -c 'echo $SLURM_NODEID' | sort | uniq -c | awk '{print "= node", $2, "has", $1}'
#> node 0 has 4
#> node 1 has 4
