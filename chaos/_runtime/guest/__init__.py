"""The code for the run's Python processes: `chaos.program`, a program's launcher, and users' own commands.

Such a process may be any Python from 3.8 on, with neither NumPy nor chaos-sim installed; only functions.py is
sure of the simulator's interpreter. So these modules import only the standard library, each other, `_modules`
and two files of `_hosting`, all by relative name.
"""
