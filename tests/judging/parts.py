"""Draws a workflow from parts, each sound or with a known bug, and writes it out as bash."""

import random
from typing import NamedTuple

ROWS = (1, 2, 3, 4)  # of each chunk. A job writes the first half of its rows, works, and writes the rest


class Batch(NamedTuple):
    """A job for each chunk of rows, and perhaps a merge of what they wrote."""

    chunks: int
    submit: str  # what it does when sbatch fails
    wait: str
    on_failure: str  # of a job
    write: str
    is_guarded: bool  # a job takes a lock, and exits if its work is done
    naming: str
    stamp: str  # beside each row
    packing: str
    merge: str
    sorts: bool
    charge: str  # when a job notes its rows in the ledger, which is a `once` file
    has_log: bool  # to which each job adds a line, and which nobody owes
    has_trailing_job: bool
    is_daemon: bool
    is_stale: bool  # the right outputs are there from an earlier run
    has_accept: bool
    fault: str
    victim: int  # the chunk that the fault is aimed at


class Chain(NamedTuple):
    """Ten steps, in links that each go on from a checkpoint. A slow disk makes it take more links."""

    checkpoint: str
    driver: str
    stamp: str
    has_log: bool
    repeats_header: bool  # the bug: each link begins the result anew


STAMPS = {
    "none": "",
    "date": "$(date)",
    "iso": "$(printf '%(%FT%T)T')",
    "epoch": "$EPOCHREALTIME",
    "id": "job=$SLURM_JOB_ID",
    "host": "$HOSTNAME",
    "pid": "pid $$",
    "uuid": "$(< /proc/sys/kernel/random/uuid)",
    "temporary": "$(mktemp -u work.XXXXXXXX)",
}
NAMES = {
    "fixed": "part-$1-$2.txt",
    "id": "part-$1-$SLURM_JOB_ID.txt",
    "id-alone": "$SLURM_JOB_ID.txt",
    "date": "part-$1-$(printf '%(%Y%m%d_%H%M%S)T').txt",
    "temporary": "part-$1-$(mktemp -u XXXXXXXX).txt",
}
PACKINGS = {  # from the file $t to standard output, and from the file $f
    "none": ("cat $t", "cat $f"),
    "gzip": ("gzip -c $t", "gzip -dc $f"),
    "tar": ("tar -cf - $t", "tar -xOf $f"),
    "tgz": ("tar -czf - $t", "tar -xzOf $f"),
}
SUBMITS = {
    "gives-up": 'id=$(sbatch --parsable -J "$n" "$@") || exit 1',
    "repeats": 'until id=$(sbatch --parsable -J "$n" "$@"); do nap 5; done',
    "renames": 'until id=$(sbatch --parsable -J "$n" "$@"); do n+=-again; nap 5; done',
    "asks-first": 'until id=$(sbatch --parsable -J "$n" "$@"); do nap 5; '
    'id=$(squeue -h -n "$n" -o %i); [ "$id" ] && break; done',
}
WAITS = {
    "careful": 'until q=$(squeue -h) && [ -z "$q" ]; do nap 170; done',
    "trusting": 'while [ "$(squeue -h)" ]; do nap 170; done',
    "files": "for c in $chunks; do until [ -e done/$c-1 ]; do nap 70; done; done; nap 70",
    "deadline": "for c in $chunks; do end=$((SECONDS + 9000)); until [ -e done/$c-1 ]; do nap 7; "
    "[ $SECONDS -lt $end ] || { submit retry$c job.sh $c 1 4; end=$((SECONDS + 9000)); }; done; done; nap 70",
    "detached": ":",
}
ON_FAILURE = {
    "ignores": ":",
    "stops": "exit 1",
    "retries": "submit retry$c job.sh $c 1 4",
    "halves": "submit low$c job.sh $c 1 2; submit high$c job.sh $c 3 4",
}
FAULTS = {
    "fails-early": {"site": "job", "effect": "fail"},
    "fails-midway": {"site": "job", "effect": "fail", "into": "5m"},
    "seems-to-fail": {"site": "job", "effect": "fail", "after_effect": True},
    "pre-empted": {"site": "job", "effect": "preempt", "into": "5m", "attempts": [1]},
    "slow": {"site": "job", "effect": "delay", "by": "25m"},
    "lost-reply": {"site": "command.sbatch", "effect": "fail", "after_effect": True},
    "outage": {"site": "controller", "effect": "fail", "during": ["100s", "250s"]},
}
NAP = "exec 9<> <(:); nap() { read -t $1 -u 9; :; }"  # sleeps without starting a process


def draw(seed):
    chance = random.Random(seed)
    pick = lambda options: chance.choice(list(options))  # noqa: E731
    rarely = lambda: chance.random() < 0.2  # noqa: E731
    if chance.random() < 0.1:
        checkpoint = pick(["each-step", "at-the-end", "numbered", "appended"])
        return Chain(checkpoint, pick(["command", "itself"]), pick(STAMPS), pick([False, True]), rarely())
    while True:
        flow = Batch(
            chunks=(chunks := chance.randint(1, 3)),
            submit=pick(SUBMITS),
            wait=pick([*WAITS, "careful", "careful"]),
            on_failure=pick(ON_FAILURE),
            write=pick(["atomic", "atomic", "in-place", "appends", "appends-at-the-end"]),
            is_guarded=rarely(),
            naming=pick([*NAMES, "fixed", "fixed"]),
            stamp=pick([*STAMPS, "none", "none"]),
            packing=pick([*PACKINGS, "none"]),
            merge=pick(["none", "none", "command", "afterany", "afterok"]),
            sorts=pick([False, True]),
            charge=pick(["never", "never", "first", "last"]),
            has_log=pick([False, True]),
            has_trailing_job=rarely(),
            is_daemon=rarely(),
            is_stale=rarely(),
            has_accept=rarely(),
            fault=pick(FAULTS),
            victim=chance.randint(1, chunks),
        )
        if (flow := _made_to_fit(flow)) is not None:
            return flow


def _made_to_fit(flow):
    """Without the parts that mean nothing beside the others. None if no verdict would be plainly right."""
    if flow.wait == "detached":
        flow = flow._replace(merge=flow.merge.replace("command", "none"), is_daemon=False)
    elif flow.merge.startswith("after"):
        flow = flow._replace(merge="command")
    if flow.wait not in ("careful", "trusting"):
        flow = flow._replace(on_failure="ignores")
    if flow.write != "atomic":
        flow = flow._replace(packing="none")
    is_shared = flow.write.startswith("appends")
    if is_shared:
        flow = flow._replace(naming="fixed")
    is_plain = (flow.naming, flow.merge, flow.packing, flow.stamp) == ("fixed", "none", "none", "none")
    flow = flow._replace(
        is_stale=flow.is_stale and is_plain and not is_shared,
        has_accept=flow.has_accept and flow.merge != "none",
        has_trailing_job=flow.has_trailing_job and not flow.is_daemon,
    )
    if flow.on_failure == "halves":
        changes_names = flow.naming == "fixed" and not is_shared and flow.merge == "none"
        is_left_over = flow.fault == "fails-midway" and flow.write == "in-place"
        if changes_names or is_left_over or flow.naming == "date" or flow.fault == "seems-to-fail":
            return None
        if flow.naming == "temporary" and flow.merge != "none" and not flow.sorts:
            return None  # the halves come in either order
    if flow.fault == "outage" and flow.wait not in ("careful", "trusting"):
        return None  # nothing would meet it
    return flow


def write_out(flow, folder):
    """Returns the scenario's tables."""
    files, system, fault = _chain(flow) if isinstance(flow, Chain) else _batch(flow)
    for name, lines in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("".join(f"{line}\n" for line in lines if line))
    return {"system": {"run": "bash flow.sh", "folder": str(folder), **system}, "faults": {"f": fault}}


def _batch(flow):
    files = {"flow.sh": _command(flow), "job.sh": _job(flow), "merge.sh": _merge(flow)}
    if flow.is_stale:
        files |= {
            f"results/part-{c}-1.txt": [f"chunk{c},{row}," for row in ROWS] for c in range(1, flow.chunks + 1)
        }
    system = {"outputs": ["results" if flow.merge == "none" else "total.txt"], "cores": 1}
    system |= {"once": ["ledger"]} if flow.charge != "never" else {}
    system |= {"stop_at": "6h"} if flow.is_daemon else {}
    if flow.has_accept:
        system["accept"] = (
            'rows() { cut -d, -f1,2 $1 | sort; }; cmp <(rows total.txt) <(rows "$BASELINE/total.txt")'
        )
    fault = FAULTS[flow.fault]
    aim = {"job": {"items": [flow.victim - 1]}, "command.sbatch": {"nth": [flow.victim]}, "controller": {}}
    return files, system, fault | aim[fault["site"]]


def _command(flow):
    is_asking = flow.on_failure != "ignores"
    return [
        NAP,
        f"mkdir -p results done; chunks='{' '.join(map(str, range(1, flow.chunks + 1)))}'",
        f"submit() {{ n=$1; shift; {SUBMITS[flow.submit]}; }}",
        "for c in $chunks; do submit chunk$c job.sh $c 1 4; ids[c]=$id; all+=:$id; done",
        WAITS[flow.wait],
        is_asking
        and "for c in $chunks; do if [[ $(sacct -nXP -j ${ids[c]} -o state) == FAILED ]]; then "
        f"{ON_FAILURE[flow.on_failure]}; {WAITS[flow.wait]}; fi; done",
        flow.merge == "command" and ". ./merge.sh",
        flow.merge.startswith("after") and f"submit merge -d {flow.merge}$all merge.sh",
        flow.has_trailing_job and 'sbatch -J tidy --wrap "sleep 60; echo tidied after $id > tidy.log"',
        "nap 99999" if flow.is_daemon else "exit 0",
    ]


def _job(flow):
    place = "results/all.txt" if flow.write.startswith("appends") else f"results/{NAMES[flow.naming]}"
    work = "rows $2 $middle; nap 600; rows $((middle + 1)) $3"
    write = {
        "atomic": f"mkdir w$SLURM_JOB_ID; t=rows; cd w$SLURM_JOB_ID; {{ {work}; }} > $t; "
        f"{PACKINGS[flow.packing][0]} > packed; mv packed ../$f; cd ..; rm -r w$SLURM_JOB_ID",
        "in-place": f"{{ {work}; }} > $f",
        "appends": f"{{ {work}; }} >> $f",
        "appends-at-the-end": "nap 600; rows $2 $3 >> $f",
    }
    charge = 'for ((r = $2; r <= $3; r++)); do echo "charged chunk$1 $r $stamp"; done >> ledger'
    return [
        "#!/bin/bash",
        NAP,
        flow.has_log and 'echo "job $SLURM_JOB_ID begins chunk $1" >> jobs.log',
        flow.is_guarded and "exec 8> lock$1-$2; flock 8; [ -e done/$1-$2 ] && exit 0",
        f'c=$1; f={place}; middle=$((($2 + $3) / 2)); stamp="{STAMPS[flow.stamp]}"',
        'rows() { for ((r = $1; r <= $2; r++)); do echo "chunk$c,$r,$stamp"; done; }',
        flow.charge == "first" and charge,
        write[flow.write],
        flow.charge == "last" and charge,
        ": > done/$1-$2",
    ]


def _merge(flow):
    each = f"for f in results/*; do [ -e $f ] && {PACKINGS[flow.packing][1]}; done"
    return ["#!/bin/bash", f"{each}{' | sort' * flow.sorts} > total.txt; true"]


def _chain(flow):
    load, save = {
        "each-step": ("n=$(cat state)", "echo $n > state"),
        "at-the-end": ("n=$(cat state)", "echo $n > state.new; mv state.new state"),
        "numbered": ("n=$(cat state.* | sort -n | tail -1)", "echo $n > state.$n"),
        "appended": ("n=$(tail -1 state)", "echo $n >> state"),
    }[flow.checkpoint]
    each, last = (save, "") if flow.checkpoint == "each-step" else (":", f"[ $n = 10 ] || {{ {save}; }}")
    link = [
        "#!/bin/bash",
        NAP,
        f"{load}; n=${{n:-0}}",
        flow.has_log and 'echo "a link begins" >> links.log',
        "echo step >> steps" if flow.repeats_header else "[ $n != 0 ] || echo step >> steps",
        "while [ $n -lt 10 ] && [ $SECONDS -lt 2900 ]; do",
        f'nap 600; n=$((n + 1)); echo "$n {STAMPS[flow.stamp]}" >> steps; {each}; done',
        last,
        f"if [ $n = 10 ]; then cp steps final.txt; {'else sbatch link.sh; ' * (flow.driver == 'itself')}fi",
    ]
    command = {
        "command": ["until [ -e final.txt ]; do sbatch --wait link.sh || exit 1; done"],
        "itself": [NAP, "sbatch link.sh", 'until q=$(squeue -h) && [ -z "$q" ]; do nap 900; done'],
    }
    fault = {"site": "file.write", "effect": "delay", "by": "5m", "paths": ["steps"], "nth": [2, 3, 4]}
    return {"flow.sh": command[flow.driver], "link.sh": link}, {"outputs": ["final.txt"]}, fault
