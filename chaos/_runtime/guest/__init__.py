"""The code that runs inside users' Python processes: the module `chaos.program`, and a program's launcher.

Such a process may be any Python from 3.8 on, with neither NumPy nor chaos-sim installed. So these modules
import only the standard library, each other and two files of `_hosting`, all by relative name.
"""
