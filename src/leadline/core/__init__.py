"""What every other folder shares: errors, findings, limits, safe writing, compiling and threads."""
