"""The runtime for real code, which the kinds `program` and `workflow` share."""
