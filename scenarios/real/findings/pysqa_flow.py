"""Two jobs, and a third that needs both. It succeeds if the third has left its result."""

import os
import sys
import time

from pysqa import QueueAdapter

slurm = QueueAdapter(queue_type="slurm")
where = {"working_directory": ".", "partition": "batch", "job_name": "step", "cores": 1}
first = [slurm.submit_job(command=f"echo {name} > {name}.part", **where) for name in "ab"]
both = slurm.submit_job(command="cat *.part > both.txt", dependency_list=first, **where)
while slurm.get_status_of_job(both):
    time.sleep(60)
sys.exit(0 if os.path.exists("both.txt") else "no result")
