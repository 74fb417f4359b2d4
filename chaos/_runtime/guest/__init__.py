"""What runs inside users' own Python processes: the module `chaos.program`, and the launcher of a program.

Such a process may be any Python from 3.8 on, with neither NumPy nor chaos-sim installed. So these modules
import only the standard library, each other and two files of `_hosting`, all by relative name.
"""
