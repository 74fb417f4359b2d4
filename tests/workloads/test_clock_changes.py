"""Logs in local time, across daylight saving. The truth is the same log in Unix time."""

import random
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from support import variant
from workloads.samples import seconds

from chaos._errors import InputError
from chaos._failures.fit import fit
from chaos._workloads import files

CHANGES = [
    ("Europe/Berlin", "2025-03-30"),
    ("Europe/Berlin", "2025-10-26"),
    ("Europe/London", "2024-10-27"),
    ("America/Denver", "2025-03-09"),
    ("America/Denver", "2025-11-02"),
    ("Australia/Sydney", "2025-04-06"),
    ("UTC", "2025-03-30"),
    ("UTC", "2025-10-26"),
]


@pytest.fixture(autouse=True)
def machine_in(monkeypatch):
    def move(zone):
        monkeypatch.setenv("TZ", zone)
        time.tzset()

    move("UTC")
    yield move
    monkeypatch.undo()
    time.tzset()


def busy_log(path, zone, day, columns):
    """Returns the jobs' submit times and durations."""
    dice, moment = random.Random(1), int(datetime.fromisoformat(f"{day}T00:00Z").timestamp()) - 86_400
    lines, truth = [columns], []
    for job in range(1, 1500):
        moment += dice.randint(1, 240)
        lasts = dice.randint(60, 3000) if job % 2 else dice.randint(7200, 20_000)
        at = [f"{datetime.fromtimestamp(moment + later, ZoneInfo(zone)):%FT%T}" for later in (0, lasts)]
        cells = {"JobID": job, "Submit": at[0], "Start": at[0], "End": at[1], "ElapsedRaw": lasts}
        cells |= {"submit": at[0], "duration": lasts, "State": "COMPLETED", "NodeList": f"n{job}"}
        lines.append("|".join(str(cells[name]) for name in columns.split("|")))
        truth.append((moment, lasts))
    path.write_text("\n".join(lines) + "\n")
    return [moment - truth[0][0] for moment, _ in truth], [lasts for _, lasts in truth]


@pytest.mark.parametrize(("zone", "day"), CHANGES)
@pytest.mark.parametrize(
    "columns", ["JobID|Submit|Start|End|ElapsedRaw", "JobID|Submit|ElapsedRaw", "submit|duration"]
)
def test_a_busy_log_shows_its_own_zone(tmp_path, zone, day, columns):
    truth = busy_log(tmp_path / "log", zone, day, columns)
    workload = files.read(tmp_path / "log")
    assert (seconds(workload.submit_ns), seconds(workload.duration_ns)) == truth
    assert ("the clocks changed" in " ".join(workload.doubts)) == (zone != "UTC")


@pytest.mark.parametrize(("zone", "day"), CHANGES)
def test_without_elapsed_only_an_end_in_the_repeated_hour_is_in_doubt(tmp_path, zone, day):
    submits, durations = busy_log(tmp_path / "log", zone, day, "JobID|Submit|Start|End|State|NodeList")
    workload = files.read(tmp_path / "log")
    assert seconds(workload.submit_ns) == submits
    errors = [true - read for true, read in zip(durations, seconds(workload.duration_ns), strict=True)]
    assert set(errors) <= {0, 3600}
    assert sum(errors) / 3600 < 30  # the jobs that end in an hour
    assert fit([tmp_path / "log"]).node_days == pytest.approx(sum(durations) / 86_400, abs=60 / 24)


HEADER = "JobID|Submit|Start|End|NCPUS|State|NodeList"
SPRING = "1|2025-03-30T01:50:00|2025-03-30T01:50:00|2025-03-30T03:10:00|1|NODE_FAIL|n1"
FALL = "1|2025-10-26T02:50:00|2025-10-26T02:50:00|2025-10-26T02:10:00|1|NODE_FAIL|n1"


@pytest.mark.parametrize("text", [f"{HEADER}\n{FALL}\n", f"{HEADER}|Elapsed\n{SPRING}|00:20:00\n"])
def test_one_job_can_show_a_change(tmp_path, text):
    (tmp_path / "log").write_text(text)
    assert seconds(files.read(tmp_path / "log").duration_ns) == [1200]
    assert fit([tmp_path / "log"]).mtbf_s == 1200


def test_a_log_that_cannot_show_it_goes_by_the_given_zone_or_this_machines(tmp_path, machine_in):
    (path := tmp_path / "log").write_text(f"{HEADER}\n{SPRING}\n")
    assert "as in Europe/Berlin on 2025-03-30, set workload.time_zone" in files.read(path).doubts[0]
    given = variant("batch", workload={"file": str(path), "time_zone": "Europe/Paris"})
    assert seconds(given.plan.workload.duration_ns) == [1200]
    assert fit([path], time_zone="Europe/Paris").mtbf_s == 1200
    machine_in("Europe/Berlin")
    assert seconds(files.read(path).duration_ns) == [1200]
    assert seconds(files.read(path, zone="UTC").duration_ns) == [4800]
    with pytest.raises(InputError, match="unknown time zone 'Berlin'"):
        variant("batch", workload={"file": str(path), "time_zone": "Berlin"})


def test_outages_line_up_with_the_jobs_across_a_change(tmp_path):
    (tmp_path / "jobs").write_text(f"{HEADER}\n{FALL}\n")
    (tmp_path / "down").write_text("node,start,end\nn1,2025-10-26T04:50:00,2025-10-26T05:00:00\n")
    fault = {"site": "node", "effect": "crash", "outages": str(tmp_path / "down")}
    made = variant("batch", workload={"file": str(tmp_path / "jobs")}, faults={"x": fault})
    assert made.plan.faults[0].replay[0][0] == 3 * 3600 * 10**9


def test_a_job_that_ends_before_it_starts_on_another_day_is_still_refused(tmp_path):
    (tmp_path / "log").write_text(f"{HEADER}\n{FALL.replace('10-26', '10-20')}\n")
    with pytest.raises(InputError, match="line 2: the job ends before it starts"):
        fit([tmp_path / "log"])
