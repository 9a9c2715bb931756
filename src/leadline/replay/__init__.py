"""Recorded trajectories and offline data, fed through `frames`."""
