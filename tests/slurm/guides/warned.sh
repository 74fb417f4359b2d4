#!/bin/bash
#SBATCH --time=00:02:00
#SBATCH --signal=B:USR1@60
#SBATCH --open-mode=append
trap 'echo "= saving"; kill $!; exit 0' USR1
sleep 1000 &
wait
#> saving
