"""A randomized log, and the policies that made it or are judged on it."""
