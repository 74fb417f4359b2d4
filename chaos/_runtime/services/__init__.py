"""Services on nodes of their own, and the faults that hit nodes, their processes and their network.

sites.py is what a scenario can say. lifecycle.py starts and restarts the services, and each `*_faults.py`
serves one or two sites. faults.py joins those to a run.
"""
