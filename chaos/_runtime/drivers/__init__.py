"""The simulator's side of drivers: scripts that import `chaos.program` to declare sites and make claims."""
