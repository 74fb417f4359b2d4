"""Services on nodes of their own, and the faults that hit nodes, their processes and their network.

sites.py declares the sites, and validates the faults set on them. lifecycle.py starts and restarts the
services. Each `*_faults.py` implements the faults of some sites, and faults.py sets those up for a run.
"""
