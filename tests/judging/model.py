"""What a generated workflow does under its fault, worked out from its parts. It imports nothing of chaos."""

from judging.parts import ROWS, Chain

HALF = ROWS[:2]


def violations(flow):
    """The checks that it violates. Of a run that does not complete, no more than that is said."""
    if isinstance(flow, Chain):
        return {"truthful"} if flow.repeats_header else set()
    if _does_not_complete(flow):
        return {"completes"}
    runs = _runs(flow)
    files = _files(flow, runs)
    is_refused = flow.merge == "afterok" and _has_failed_job(flow)
    is_waiting = flow.wait == "files" and not any(written == rows for rows, written in runs)  # until stopped
    is_merged = not (is_refused or is_waiting)
    is_early = flow.wait == "trusting" and flow.fault == "outage"  # it takes the outage for an empty queue
    is_waited_for = flow.wait != "detached" and not flow.is_daemon
    is_wrong = sorted(row for file in files for row in file) != list(ROWS)

    if flow.merge != "none":
        is_missing = not is_merged
        is_wrong = is_merged and (is_wrong or is_early)
    elif flow.write.startswith("appends"):  # the other chunks' rows are in the same file
        is_missing = not files and flow.chunks == 1
        is_wrong = is_wrong and not is_missing
    else:
        is_missing, is_wrong = not files, is_wrong and bool(files)

    charges = sorted(
        row for rows, written in runs if flow.charge == "first" or written == rows for row in rows
    )
    is_charged = flow.charge != "never"
    is_done_twice = sum(written == ROWS for _, written in runs) > 1
    has_second_job = flow.fault == "lost-reply" and flow.submit in ("repeats", "renames")
    found = {
        "nothing-lost": is_missing or (is_charged and not charges),
        "truthful": is_wrong or (is_waited_for and (is_missing or is_early)),
        "no-duplicates": is_done_twice or (is_charged and len(charges) > len(ROWS)),
        "no-leaks": is_refused
        or (is_early and not flow.is_daemon)
        or (has_second_job and flow.wait == "detached"),
    }
    return {check for check, is_violated in found.items() if is_violated}


def _has_failed_job(flow):
    return flow.fault in ("fails-early", "fails-midway", "seems-to-fail")


def _does_not_complete(flow):
    if flow.fault == "lost-reply":
        return flow.submit == "gives-up"
    if flow.wait == "files":  # for ever, unless it is stopped first
        return flow.fault in ("fails-early", "fails-midway") and not flow.is_daemon
    return _has_failed_job(flow) and flow.on_failure == "stops"


def _runs(flow):
    """For each script that works on the victim's chunk: the rows that it is to write, and those it does."""
    whole, cut = (ROWS, ROWS), (ROWS, HALF)
    if flow.fault == "pre-empted":
        return [cut, whole]
    if flow.fault == "lost-reply" and flow.submit != "asks-first":
        return [whole] if flow.is_guarded else [whole, whole]
    if not _has_failed_job(flow):
        return [whole]
    first = {"fails-early": [], "fails-midway": [cut], "seems-to-fail": [whole]}[flow.fault]
    is_done = flow.fault == "seems-to-fail"
    if flow.on_failure == "halves":
        return [*first, (HALF, HALF), (ROWS[2:], ROWS[2:])]
    is_retried = flow.on_failure == "retries" or (flow.wait == "deadline" and not is_done)
    return [*first, whole] if is_retried and not (is_done and flow.is_guarded) else first


def _files(flow, runs):
    """The victim's rows in each file that the run makes."""
    files = {}
    for number, (rows, written) in enumerate(runs):
        if written != rows and flow.write in ("atomic", "appends-at-the-end"):
            continue
        is_requeued = flow.fault == "pre-empted" and flow.naming.startswith("id")  # it keeps its id
        is_replaced = not flow.write.startswith("appends") and (flow.naming == "fixed" or is_requeued)
        files[("name", rows[0]) if is_replaced else number] = written
    return list(files.values())
