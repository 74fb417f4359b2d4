"""What `explore` tries on a workflow: the templates of faults, and the points of a run that they aim at."""
