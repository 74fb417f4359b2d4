"""Gets a campaign's runs done: in worker processes or on a Dask cluster, with a journal to resume."""
