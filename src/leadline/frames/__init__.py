"""Correcting observations that are off by an unknown shift. This folder takes arrays, never files or simulators."""
