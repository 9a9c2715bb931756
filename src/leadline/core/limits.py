"""Sizes past which leadline refuses, because the input is more likely a mistake than a need."""

DEPTH = 10_000
TARGETS = 32
GROUPS = 200
ACTIONS = 1_000_000
MODEL_STATES = 2_000
SIMULATED_ROWS = 500_000_000
RULE_NESTING = 50
