"""Checks that turn a log's statistics into findings."""
