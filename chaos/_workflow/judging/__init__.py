"""Judges a run of a workflow against its baseline, which is the same seed without faults.

witness.py gathers a run's `Facts`, and verdicts.py applies the checks to them. Outputs are kept by outputs.py
and blobs.py, and compared by comparison.py, which leaves archives to unpacking.py, text to lines.py and
gaps.py, and dates, ids and the like to noise.py. leaks.py and duplicates.py judge the jobs. For that,
history.py reads the record of files, and effects.py says what each job did.
"""

VERSION = 3  # raise this whenever a verdict may change, so that a journal's runs are made again
