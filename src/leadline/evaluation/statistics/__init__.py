"""What one or two passes over a log reduce it to: sums that add across its parts, and subsamples of its rows."""
