"""kind = "workflow": any command line on virtual time, with a Slurm whose jobs really run."""
