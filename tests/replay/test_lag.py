"""Faults that a drifting frame would absorb: a lag between the clocks, and an understated noise."""

import numpy as np
import pytest
from helpers import codes

import leadline as ll


def aligned(seed, late=0.0, noise=0.2, **options):
    def place(time):
        return {"x": 20 * np.cos(time / 5), "y": 15 * np.sin(time / 3)}

    rng, times, read = np.random.default_rng(seed), np.arange(0, 60, 0.1), np.arange(1, 59, 1.0)
    fixes = {"time": read + late} | {axis: rng.normal(values + 9, 0.2) for axis, values in place(read).items()}
    return ll.align({"time": times} | place(times), fixes=fixes, noise=noise, shift="rigid", **options)


@pytest.mark.parametrize("late", [-0.3, 0.8])
def test_a_lag_is_found_and_its_remedy_works(late):
    (finding,) = (one for one in aligned(0, late).findings if one.code == "clocks-differ")
    offset = float(finding.remedy.split()[-1].rstrip("."))
    assert offset == pytest.approx(-late, abs=0.1)
    assert codes(aligned(0, late, time_offset=offset)) == set()


def test_a_sound_run_raises_nothing():
    assert [codes(aligned(seed)) for seed in range(6)] == [set()] * 6


def test_an_understated_noise_is_reported():
    assert "noise-too-small" in codes(aligned(0, noise=0.03))


@pytest.mark.parametrize("late", [0, 3, -3])
def test_a_lag_is_found_at_a_steady_speed_where_the_curvature_changes(late):
    rng, time = np.random.default_rng(3), np.arange(6000) / 10
    yaw = np.cumsum(0.02 * np.sin(time / 15))
    seen = yaw - 0.6 + np.cumsum(rng.normal(0, 3e-4, len(time)))
    true, own = (np.cumsum(0.15 * np.exp(1j * angle)) for angle in (yaw, seen))
    x, y = (part[::10] + rng.normal(0, 0.5, 600) for part in (true.real, true.imag))
    poses = {"time": time, "x": own.real, "y": own.imag, "yaw": seen}
    result = ll.align(poses, fixes={"time": time[::10] + late, "x": x, "y": y}, shift="rigid")
    offsets = [float(one.remedy.split()[-1].rstrip(".")) for one in result.findings if one.code == "clocks-differ"]
    assert offsets == pytest.approx([-late] if late else [], abs=0.4)
