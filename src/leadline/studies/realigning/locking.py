"""The time to a lock, and the regret, are set by how often anchors come and by how many are needed.

Each figure comes from `rollout`, with the planned policy and the default acting rule, and with no evidence but the
anchors. The anchors needed depend on the noise, on the chance δ of a false lock, and perhaps on the number of shifts.
Landmarks say something only where the agent goes, and that depends on its guess, so they need not follow the same laws.
"""

from leadline.studies.design import Job, Section, Tables, grid
from leadline.studies.realigning import lock_needs, lock_progress, lock_rates
from leadline.studies.realigning.lock_trials import KINDS

TITLE = "Lock time and regret"


def jobs(quick: bool) -> list[Job]:
    worlds = ["torus:6x6", "maze:2x2"] if quick else ["torus:16x16", "maze:4x4"]
    sizes = [4, 16, 64, 256] if quick else [4, 16, 64, 256, 1024, 4096]
    return [
        *grid(
            lock_rates.rates,
            world=worlds,
            anchor=list(KINDS),
            noisy=[False, True],
            slowest=0.1 if quick else 0.02,
            layouts=1 if quick else 10,
            episodes=60 if quick else 1500,
        ),
        *grid(lock_needs.deltas, anchor=list(KINDS), episodes=100 if quick else 5000),
        *grid(lock_needs.sizes, anchor=list(lock_needs.READINGS), shifts=sizes, episodes=100 if quick else 1000),
        *grid(
            lock_progress.progress,
            world=worlds,
            anchor=list(KINDS),
            rate=0.05,
            batches=10 if quick else 50,
            episodes=10 if quick else 100,
        ),
    ]


def conclude(tables: Tables) -> list[Section]:
    return [
        lock_rates.time_section(tables["rates"]),
        lock_rates.regret_section(tables["rates"]),
        lock_needs.delta_section(tables["deltas"]),
        lock_needs.size_section(tables["sizes"]),
        lock_progress.section(tables["progress"]),
    ]
