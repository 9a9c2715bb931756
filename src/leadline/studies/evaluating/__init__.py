"""Studies of evaluating a policy from a log."""
