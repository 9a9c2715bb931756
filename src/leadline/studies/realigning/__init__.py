"""Studies of running a policy in a shifted frame."""
