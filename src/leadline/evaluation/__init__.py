"""What a policy would earn in the long run, from a log that another policy made."""
