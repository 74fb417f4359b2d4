"""One function, run as a job by cluster_tools."""

from pathlib import Path

import cluster_tools

if __name__ == "__main__":
    with cluster_tools.get_executor("slurm") as slurm:
        Path("answer.txt").write_text(f"{slurm.submit(pow, 2, 10).result()}\n")
