"""Reads real machines' failure logs: to replay their outages, and for `chaos-sim fit` to estimate rates."""
