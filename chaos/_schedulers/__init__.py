"""Simulated commands. Each is a function from a `Call` to its output; none knows of faults or the kernel."""
