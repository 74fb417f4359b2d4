"""Declares the settings, sites and metrics of each built-in model. Their behaviour is in _core/systems."""
