"""The kernel's data structures: operations, sites, faults, policies and the ledger."""
