"""These are the sizes past which leadline refuses, because the input is more likely a mistake than a need.

The comment above each one says what it counts. The manual's tables of limits are made from these comments, under the
headings of docs/limits.md that the lines with two hashes name.
"""

## Files

# A line of a table.
LINE_BYTES = 16 << 20
# Columns.
COLUMNS = 20_000
# A packed file that is read at once, when unpacked.
UNPACKED_BYTES = 2 << 30
# A packed file past 32 MiB, as a multiple of its packed size.
UNPACKED_RATIO = 300
# A workbook, when unpacked.
WORKBOOK_BYTES = 1 << 30
# A sheet's cells, from A1 to its last filled row and column; cells that short lines leave out.
CELLS = 50_000_000
# A Stata, SPSS, SAS or R file, a world's file, a JSON model, a saved localizer or a learned prior.
WHOLE_FILE_BYTES = 1 << 30

## Evaluating

# Rows in one unit.
ROWS_AT_ONCE = 300_000_000
# Actions.
ACTIONS = 1_000_000
# States × actions in a policy table.
POLICY_CELLS = 100_000_000
# Depth.
DEPTH = 10_000
# Lags.
LAGS = 16_384
# Columns in `--exogenous`, and in `--control`.
NOISE_COLUMNS = 100
# Targets in one call.
TARGETS = 32
# Groups in `--by`.
GROUPS = 200
# Blocks of `--randomized-by`, over all units.
BLOCKS = 20_000_000
# Rows in the horizon of a total.
TOTAL_HORIZON = 10_000
# Rows that a rule's `lag` or `sum` looks back.
LOOK_BACK = 10_000
# Terms of the moderators and controls in `effects`.
EFFECT_TERMS = 200
# Actions in `effects`.
EFFECT_ACTIONS = 20
# Terms in `--adjust`.
ADJUSTED_TERMS = 200
# Combinations of the values in `--adjust`.
COVARIATE_CELLS = 2_000_000
# Nesting in a rule.
RULE_NESTING = 50
# Rows in a plan.
PLANNED_ROWS = 10**18

## Models

# States; in a `.pomdp` file also actions, observations, and pairs of state and observation.
MODEL_STATES = 2_000
# Actions × pairs² in a `.pomdp` file.
MODEL_CELLS = 32_000_000
# A `.pomdp` file's bytes.
POMDP_BYTES = 100_000_000
# Rows of `simulate`.
SIMULATED_ROWS = 500_000_000

## Worlds

# Open cells or states.
WORLD_CELLS = 250_000
# Cells in the box around them, with walls and gaps.
WORLD_GRID = 16_000_000
# States × actions × the most outcomes of one action.
WORLD_OUTCOMES = 20_000_000
# Pixels in a ROS map's image.
MAP_PIXELS = 80_000_000
# Characters in a ROS map's YAML file.
MAP_YAML_CHARACTERS = 20_000
# Symmetries that serve as a world's shifts.
SYMMETRIES = 100_000

## Realigning

# Shifts in a finite family; a grid's cells; particles.
SHIFTS = 4_000_000
# Cells × offsets of an aliased world; shifts × `Unknown` levels.
JOINT = 10_000_000
# Steps of `max_delay`, or of the `history` of evidence.
DELAY = 10_000
# Poses that a `Tracker` keeps for late input, and fixes that wait for poses.
TRACKER_BUFFER = 10_000
# Cells × shifts in a rollout. A 100 × 100 torus just fits.
STATE_SHIFT_PAIRS = 100_000_000
# In an audit, states × differences of offsets, or states × pairs of other shifts.
AUDIT_PAIRS = 200_000_000
# Episodes.
EPISODES = 10_000_000
# Steps in an episode.
HORIZON = 10_000_000
# Episodes × horizon in `rollout --log`.
RECORDED_ROWS = 50_000_000
# Goals.
GOALS = 1_000
# Goals × states × actions × the most outcomes of one action.
GOAL_OUTCOMES = 30_000_000
# Different moves in a world, with `--field-of-view`.
HEADINGS = 64
# Landmarks that `place` adds.
PLACED = 1_000

## Studies

# Processes in `--workers`.
WORKERS = 1_024
