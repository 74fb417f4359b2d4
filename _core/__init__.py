"""The compiled core: kernel, policies, shared parts and systems."""
