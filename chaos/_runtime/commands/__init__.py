"""Which commands a run has, and how one is run as an operation that faults and policies act on."""
