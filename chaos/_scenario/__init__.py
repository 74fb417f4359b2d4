"""From a scenario file to checked, frozen plans."""
