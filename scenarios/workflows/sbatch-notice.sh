# Submits one job, and waits until the queue no longer lists it.
work='echo 42 >result.txt'
if [ "$1" = --parsable ]; then
    job=$(sbatch --parsable --wrap "$work") || exit
else
    job=$(sbatch --wrap "$work" 2>&1 | awk 'NR == 1 { print $4 }')
fi
while squeue --noheader --format=%i | grep -qx "$job"; do sleep 5m; done
