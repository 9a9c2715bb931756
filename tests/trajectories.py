"""A small recorded run with a known frame."""

import numpy as np
import polars as pl

DEGREES, OFFSET = 40.0, (5.0, -3.0)


def run(count=120, every=6, scale=1.0, noise=0.05, space=2):
    """Poses, fixes and truth, where true position = `scale` × turned by DEGREES about z, + OFFSET (and 1 in z)."""
    time, turn = np.arange(count) / 4, np.exp(1j * np.radians(DEGREES))
    seen = 10 * np.cos(time / 5) + 6j * np.sin(time / 3)
    true = scale * turn * seen + complex(*OFFSET)
    poses = {"time": time, "x": seen.real, "y": seen.imag}
    truth = {"time": time, "x": true.real, "y": true.imag}
    if space == 3:
        poses["z"], truth["z"] = 3 * np.sin(time / 2), scale * 3 * np.sin(time / 2) + 1
    rng = np.random.default_rng(0)
    fixes = {
        name: (column + noise * rng.normal(size=count) * (name != "time"))[::every] for name, column in truth.items()
    }
    return poses | {"yaw": np.angle(np.gradient(seen))}, fixes, truth


def rows(table, which):
    return {name: column[which] for name, column in table.items()}


def written(table, path):
    pl.DataFrame(table).write_csv(path)
    return path


def codes(result):
    return {finding.code: finding for finding in result.findings}
