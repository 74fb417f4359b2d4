"""Replays jobs from the baseline, in place of running them again.

recorder.py tapes each process tree of a baseline's jobs, and player.py plays a tape in a run with faults for
as long as the tree would be told what it was told then. tapes.py is what they share. The supervisor
records and skips the start-ups of programs by itself, in a file that these hand to it: see its startups.c.
"""
