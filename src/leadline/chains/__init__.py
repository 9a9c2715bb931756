"""Models whose true long-run value is known, and logs drawn from them."""
