#!/bin/bash
# Four jobs each write six parts, an hour apart, and a last job adds them up.
# With --resume, a job that starts again skips the parts that it has written.
set -eu
export RESUME=${1:-}

sbatch --parsable --array=1-4 --time=12:00:00 --requeue --wait <<'JOB'
#!/bin/bash
for part in 1 2 3 4 5 6; do
    if [ -n "$RESUME" ]; then
        [ -e "part.$SLURM_ARRAY_TASK_ID.$part" ] && continue
        sleep 3600
        echo "$part" > "tmp.$SLURM_ARRAY_TASK_ID" && mv "tmp.$SLURM_ARRAY_TASK_ID" "part.$SLURM_ARRAY_TASK_ID.$part"
    else
        sleep 3600
        echo "$part" >> "part.$SLURM_ARRAY_TASK_ID"
    fi
done
JOB
sbatch --time=10 --requeue --wait --wrap 'cat part.* | awk "{ sum += \$1 } END { print sum }" > total.txt'
