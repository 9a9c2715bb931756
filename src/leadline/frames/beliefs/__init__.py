"""Beliefs about the shift. Each is immutable: taking in evidence gives a new one, or None if it does not fit."""
