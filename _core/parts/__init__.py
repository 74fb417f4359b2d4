"""Building blocks that the systems share, such as the cluster, the task graph and the set of nodes."""
