#!/bin/bash
#SBATCH --job-name=chain
#SBATCH --time=1:00:00
#SBATCH --dependency=singleton
link=${LINK:-1}
echo "= link $link"
if ((link < 3)); then sbatch --quiet --export=LINK=$((link + 1)),ALL "$0"; fi
#> link 1
#> link 2
#> link 3
