"""The part of the host that every operation of users' code passes through. The rest is chaos/_hosting/."""
