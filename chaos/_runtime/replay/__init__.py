"""Speeds up runs with faults by replaying jobs from the baseline, in place of running them again.

recorder.py records a "tape" of each process tree of a baseline's jobs: its file lookups, its commands and its
changes to files. player.py replays a tape in a run with faults, as long as the lookups and commands get the
recorded answers. tapes.py has the data types, playing.py the state of one replay, and renaming.py adapts a
tape to new job ids and names.

Only the baseline is recorded. Tapes of retried jobs would save time, but a worker would have those of its own
earlier runs, so a search's result would depend on how its runs were shared out.

Separately, the supervisor can skip a program's start-up, such as Python's imports, by restoring a snapshot.
This package only provides the file for the snapshots: see _core/supervisor/dispatch/startups.c.
"""
