"""A check that the clocks agree. The distance between two fixes depends on no rotation or offset, but it does on when
they were taken, wherever the speed or the curve changes. A drifting frame would absorb such a lag without a sign.
"""

import numpy as np

from leadline.core.arrays import Floats
from leadline.core.findings import Finding
from leadline.replay.recording import Recording

_FEWEST, _MOST = 10, 2_000  # Pairs of fixes.
_APART = 8.0  # A pair's usual distance, in deviations of the noise.
_POSES = np.geomspace(0.25, 100, 60)  # The lags to try either way, in poses.
_SIGNIFICANT = 30.0  # A fall in χ². Each fix is in two pairs, so this is about 4 standard errors.
_MATERIAL = 0.5  # The least error that the lag must cause, in deviations of the noise.


def check_lag(recording: Recording, times: Floats, offset: float) -> list[Finding]:
    """`times` are the poses', and `offset` has been added to the fixes'."""
    fixes, noise = recording.values, float(np.median(recording.noise))
    if recording.beacons is not None:
        return []
    stride = 1
    while stride < len(fixes) and np.median(_chords(fixes, stride)) < _APART * noise:
        stride *= 2
    count = min(len(fixes), _MOST + stride)
    if count - stride < _FEWEST:
        return []
    read = _chords(fixes[:count], stride)

    def places(lag: float) -> Floats:
        return recording.observed(recording.at[:count] + lag)

    def misses(lag: float, cap: float) -> tuple[float, float]:
        """The mean square, with wild ones clipped, and the scale that fits best."""
        seen = _chords(places(lag), stride)
        scale = float(read.sum() / max(seen.sum(), 1e-300))
        return float(np.minimum(np.square(read - scale * seen), cap).mean()), scale

    lags, cap = np.concatenate([[0], _POSES, -_POSES]), 9 * max(misses(0, np.inf)[0], 2 * noise**2)
    squares, scales = np.array([misses(lag, cap) for lag in lags]).T
    best = int(squares.argmin())
    moved = scales[best] * np.sqrt(np.square(places(lags[best]) - places(0)).sum(axis=1).mean())
    if (
        len(read) * (squares[0] - squares[best]) < _SIGNIFICANT * max(squares[best], noise**2)
        or moved < _MATERIAL * noise
    ):
        return []
    seconds = float(lags[best] * np.median(np.diff(times)))
    moved_by = f"{abs(seconds):.2g} {'later' if seconds > 0 else 'earlier'}"
    message = f"The clocks seem to differ: the fixes fit the poses better if their times are {moved_by}."
    return [Finding("clocks-differ", "severe", message, f"Try --time-offset {offset + float(f'{seconds:.2g}'):.15g}.")]


def _chords(points: Floats, stride: int) -> Floats:
    return np.linalg.norm(points[stride:] - points[:-stride], axis=1)  # type: ignore[no-any-return]
