"""What a run is made of: operations, sites, faults, policies and the ledger."""
