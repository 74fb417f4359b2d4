"""One function, run as a job by clusterfutures."""

from pathlib import Path

import cfut

with cfut.SlurmExecutor() as slurm:
    Path("answer.txt").write_text(f"{slurm.submit(pow, 2, 10).result()}\n")
