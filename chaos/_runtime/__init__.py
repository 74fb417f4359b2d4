"""The runtime for real code, which the kinds `program` and `workflow` share.

world.py joins the supervisor's processes to the kernel, and hangs.py runs them to their end.
"""
