"""The simulated batch system: its job queue, and the Slurm and HTCondor commands that act on the queue.

Each command is a function from a `Call` to its output. No command knows of faults or the kernel.
"""
