"""A machine's recorded failures: outage files to replay, and the rates that `fit` finds in logs."""
