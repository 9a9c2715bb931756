"""A hidden Markov model that actions drive, fitted to the log, from which long-run values are read off."""
