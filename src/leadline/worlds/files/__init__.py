"""Readers of the files and objects that describe a world."""
