# Runs one step in a job, and submits the job again with more memory if it fails.
step="srun sh -c 'sleep 20m; echo 42 >result.txt'"
[ "$1" = --fail-with-step ] || step="until $step; do :; done"

for memory in 2G 8G; do
    sbatch --quiet --wait --job-name=solve-$memory --mem=$memory --time=2:00:00 --wrap "$step" && exit
    state=$(sacct -nXP --name=solve-$memory -o state)
    echo "with $memory, the job ended as $state" >&2
    [ "$state" = FAILED ] || exit 1
done
exit 1
