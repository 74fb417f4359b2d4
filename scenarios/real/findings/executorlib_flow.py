"""One function, run as a job by executorlib."""

from pathlib import Path

from executorlib import SlurmClusterExecutor

with SlurmClusterExecutor(
    cache_directory="cache", refresh_rate=20, resource_dict={"partition": "batch"}
) as slurm:
    Path("answer.txt").write_text(f"{slurm.submit(pow, 2, 10).result()}\n")
