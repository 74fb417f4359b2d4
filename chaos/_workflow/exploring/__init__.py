"""What `explore` tries on a workflow: the fault templates, and the injection points that they aim at."""
