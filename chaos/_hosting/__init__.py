"""Operations, resources, payloads and claims for users' code: SimPy models, drivers and workflows."""
