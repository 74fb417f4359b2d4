"""What the systems share: the cluster, the task graph and the node set."""
