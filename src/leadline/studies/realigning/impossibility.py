"""Without anchors, nothing reveals a shift that is a symmetry of the world. With them, any method has to wait.

Two coupled worlds give the same history from different states. That sets a floor under the error of every estimate,
and under the regret of every controller. Anchors lower those floors no faster than they arrive.
"""

from leadline.studies.design import Job, Section, Tables, grid
from leadline.studies.realigning import impossible_blind as blind
from leadline.studies.realigning import impossible_coupling as coupling
from leadline.studies.realigning import impossible_waiting as waiting

TITLE = "What cannot be known"


def jobs(quick: bool) -> list[Job]:
    worlds = ["torus:4x4", "maze:2x2"] if quick else ["torus:8x8", "maze:4x4"]
    episodes = 400 if quick else 20_000
    sides = {1: [4, 5]} if quick else {1: [2, 3, 5, 8, 11, 16], 2: [2, 3, 5, 8, 16], 3: [2, 3, 5]}
    return [
        *grid(coupling.pairs, world=worlds, rate=0.0, count=3 if quick else 40, steps=12 if quick else 40),
        *grid(coupling.pairs, world=worlds, rate=0.1, count=4 if quick else 150, steps=12 if quick else 40),
        *grid(coupling.example, world=worlds[0], steps=12 if quick else 40),
        *(job for axes, some in sides.items() for job in grid(blind.errors, axes=axes, side=some, episodes=episodes)),
        *grid(blind.gaps, world=worlds, horizon=[20, 40] if quick else [10, 25, 50, 100, 200], episodes=episodes),
        *grid(blind.rewards, world=worlds[1], reward=list(blind.REWARDS), steps=400, episodes=episodes // 4),
        *grid(waiting.guesses, anchor=list(waiting.CASES), rate=0.1, steps=80, episodes=episodes),
        *grid(
            waiting.regrets,
            anchor=list(waiting.CASES),
            rate=[0.1, 0.5] if quick else [0.02, 0.05, 0.1, 0.2, 0.5],
            horizon=100 if quick else 400,
            episodes=episodes // 4,
        ),
    ]


def conclude(tables: Tables) -> list[Section]:
    return [
        coupling.section(tables["pairs"], tables["example"]),
        blind.error_section(tables["errors"]),
        blind.gap_section(tables["gaps"], tables["rewards"]),
        waiting.section(tables["guesses"], tables["regrets"]),
    ]
