"""One function, run as a job by submitit."""

from pathlib import Path

import submitit

slurm = submitit.SlurmExecutor(folder="logs")
slurm.update_parameters(time=30, partition="batch")
Path("answer.txt").write_text(f"{slurm.submit(pow, 2, 10).result()}\n")
