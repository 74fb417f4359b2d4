"""Campaigns: the many runs behind the commands `run`, `sweep` and `explore`. Nothing here prints."""
