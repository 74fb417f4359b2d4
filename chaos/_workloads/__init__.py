"""Workloads: a reader for each file format, and generators. All give a `Workload`."""
