"""The host: the layer that applies faults and policies to users' SimPy models, drivers and workflows."""
