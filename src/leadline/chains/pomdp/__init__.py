"""Models in Cassandra's `.pomdp` format."""
