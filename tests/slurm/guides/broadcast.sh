#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
printf '#!/bin/sh\necho "= copy $SLURM_PROCID"\n' >solver; chmod +x solver
sbcast -f solver "/tmp/solver.$SLURM_JOB_ID"
srun "/tmp/solver.$SLURM_JOB_ID"
srun rm -f "/tmp/solver.$SLURM_JOB_ID"
#> copy 0
#> copy 1
