"""The closed forms of realigning."""
