"""Estimates and their errors at every depth, from the window sums."""

from dataclasses import dataclass

import numpy as np

from leadline.core.arrays import Floats, Ints
from leadline.evaluation.constants import SPREAD_SHARE
from leadline.evaluation.statistics.window_sums import WindowSums


@dataclass(frozen=True, eq=False)
class Curve:
    """A normalized estimate, or a difference of two, by depth. NaN marks what is unknown.

    `se` is the clustered standard error. Intervals use `error`, which guards it against two ways of being too small:

    - Where a few clusters hold most of the weight, the residuals shrink toward 0. The correction G/(G − 1) is redone
      with the effective number of clusters, (ΣN_g)²/ΣN_g² for cluster weights N_g.
    - Where rewards are rare, the weighted windows may all miss them. So `error` is at least 0.8 of what independent
      rewards with the log's own spread would give. The 0.8 keeps ordinary noise in `se` from reaching this floor.

    `freedom` is the degrees of freedom of its t quantile.
    """

    value: Floats
    se: Floats
    ess: Floats
    error: Floats
    freedom: Floats


@dataclass(frozen=True, eq=False)
class Curves:
    """All that the sums say about each target and each pair. `deviation` is that of the log's rewards."""

    sums: WindowSums
    deviation: float

    @property
    def windows(self) -> Ints:
        return self.sums.windows

    @np.errstate(all="ignore")
    def plain(self, target: int, origin: float = 0.0) -> Floats:
        """origin + the mean of W·(Y − origin) over complete windows."""
        weighted, weight = self.sums.totals[:, 2 * target], self.sums.totals[:, 2 * target + 1]
        return _finite(origin + (weighted + (self.sums.centre - origin) * weight) / self.windows)

    def level(self, target: int) -> Curve:
        return self._combination({target: 1.0})

    def difference(self, a: int, b: int) -> Curve:
        """a − b. Each cluster's two residuals are subtracted before squaring, so shared noise cancels."""
        return self._combination({a: 1.0, b: -1.0})

    @np.errstate(all="ignore")
    def _combination(self, signs: dict[int, float]) -> Curve:
        sums = self.sums
        own, sign = np.array(list(signs)), np.array(list(signs.values()))
        weight = sums.totals[:, 2 * own + 1]
        estimate = sums.totals[:, 2 * own] / weight
        # A cluster's residual u_g is its vector of sums times this one.
        gradient = np.concatenate([sign / weight, -sign * estimate / weight], axis=1)
        entries = np.concatenate([2 * own, 2 * own + 1])
        residual = _quadratic(gradient, sums.cluster_products[:, entries][:, :, entries])
        independent = _quadratic(sign / weight, sums.weight_products[:, own][:, :, own]) * self.deviation**2
        ess = (weight**2 / sums.weight_products[:, own, own]).min(axis=1)
        # Policies that seldom differ may agree in every deep window. They stay as far apart as shallow windows show.
        apart = np.minimum(np.fmax.accumulate(independent * ess), self.deviation**2)
        independent = np.maximum(independent, apart / ess)
        clusters = (weight**2 / sums.cluster_products[:, 2 * own + 1, 2 * own + 1]).min(axis=1)
        return Curve(
            value=_finite(estimate @ sign + sums.centre * sign.sum()),
            se=_finite(np.sqrt(residual * sums.clusters / (sums.clusters - 1.0))),
            ess=np.where(np.isfinite(ess), ess, 0.0),
            error=_finite(np.sqrt(np.maximum(residual * clusters / (clusters - 1), SPREAD_SHARE**2 * independent))),
            freedom=np.minimum(clusters - 1, ess / 3),
        )


def _quadratic(vector: Floats, matrix: Floats) -> Floats:
    return np.maximum(np.einsum("ki,kij,kj->k", vector, matrix, vector), 0.0)  # type: ignore[no-any-return]


def _finite(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, np.nan)
