"""From sums to curves, and from curves to a depth, a number of lags and an interval."""
