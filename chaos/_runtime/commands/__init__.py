"""Intercepted commands, such as sbatch: lists a run's, and runs each as an operation that faults can hit."""
