#!/bin/bash
#SBATCH -n 4
#SBATCH -t 5
cat >programs.conf <<'END'
0    echo = server %t
1-3  echo = client %o
END
srun --multi-prog programs.conf
#> server 0
#> client 0
#> client 1
#> client 2
