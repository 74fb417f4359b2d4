"""Presents results. It simulates nothing itself: where it needs a replay, it asks `_explain`."""
