"""The declarations of the compiled kinds: their settings, sites and metrics. The code is in _core/systems."""
