"""What can be known before a deployment: what stays ambiguous, what deadlocks, and where anchors should go."""
