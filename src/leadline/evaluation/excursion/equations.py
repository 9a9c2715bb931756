"""This module solves the estimating equations of the excursion effect, and gives their sandwich covariance.

Let Z hold an intercept, the controls and the moderators, and S an intercept and the moderators. With a numerator
probability p̃ and the weight w = p̃(A)/p(A), let D = [Z, (1{A = a} − p̃(a)) S for each action a but the reference].
Then

    difference:  Σ w D (Y − D·θ) = 0,
    ratio:       Σ w D (Y exp(−S·β_A) − exp(Z·α)) = 0,      θ = (α, β).

The first is weighted and centred least squares (Boruvka, Almirall, Witkiewitz and Murphy, 2018, "Assessing time-varying
causal effect moderation in mobile health"). The second is the estimator of the marginal excursion effect (Qian, Yoo,
Klasnja, Almirall and Murphy, 2021, "Estimating time-varying causal excursion effects in mobile health with binary
outcomes"). Centring the action makes both consistent however wrong the model in Z is.

Let M be minus the derivative of the sum, and u_i a unit's part of the sum. The correction of Mancl and DeRouen (2001)
multiplies the unit's residuals by (I − H_i)⁻¹, a matrix with a row for each of its rows. By Woodbury's identity its
influence is then (M − K_i)⁻¹ u_i, where K_i is its part of M with the outcomes replaced by their fitted means. So no
matrix is larger than M.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from leadline.core.arrays import Floats, Ints
from leadline.core.errors import InputError
from leadline.core.merging import Mergeable
from leadline.core.words import counted, listed, quoted
from leadline.evaluation.excursion.terms import Census, Specification, Term, TrialRows, census_of, terms_of
from leadline.logs.arrays import LogArrays
from leadline.logs.log import Log, arrays_of, roles_of, stream_of
from leadline.tables.casts.labels import Labels, label_order

CORRECTED_UNITS = 50  # With more, MRTAnalysis leaves a difference's errors uncorrected, and so do we.
_CELLS = 1 << 17  # The rows are taken in chunks of about so many numbers, which stay in the processor's cache.
_STEPS, _TOLERANCE = 40, 1e-9
_LONGEST_STEP, _DIVERGED = 2.0, 25.0  # On the log scale, for terms that run from −1 to 1.
_REDUNDANT = 1e-10  # A term with only this share of its sum of squares left by the earlier ones is one of them.


class _Chunk(NamedTuple):
    """Some used rows: their places in the log, D with a row for each term, w, Y, and 1{A = a} for each action."""

    rows: Ints
    design: Floats
    weights: Floats
    outcomes: Floats
    chosen: Floats


@dataclass(frozen=True, eq=False)
class _Sums(Mergeable):
    """The equations' `value` and M, and two sums of the first pass.

    `balance` has Σ z Z, Σ z² Z and Σ z² Z² for z = w (1{A = a} − p̃(a)). For a ratio, `events` has Σ Z over the rows
    with Y > 0: for each compared action, and last for the reference.
    """

    value: Floats
    derivative: Floats
    balance: Floats | None = None
    events: Floats | None = None


@dataclass(frozen=True, eq=False)
class Equations:
    """`compared` has the codes of the actions other than the reference, and `numerator` every action's p̃."""

    terms: list[Term]
    moderating: int
    compared: list[int]
    numerator: Floats
    is_ratio: bool

    @property
    def controlling(self) -> int:
        return len(self.terms) + 1

    @property
    def size(self) -> int:
        return self.controlling + len(self.compared) * self.moderating

    def chunks(self, rows: TrialRows) -> Iterator[_Chunk]:
        used, length, width = np.flatnonzero(rows.used), max(_CELLS // self.size, 256), self.controlling
        codes = [
            values.names.index(term.label) if isinstance(values, Labels) and term.label in values.names else -2
            for term, values in ((term, rows.values[term.position]) for term in self.terms)
        ]
        for start in range(0, len(used), length):
            own = used[start : start + length]
            at: Any = slice(own[0], own[-1] + 1) if own[-1] - own[0] < len(own) else own
            design, actions = np.empty((self.size, len(own))), rows.log.actions[at]
            design[0] = 1
            for column, term, code in zip(design[1:], self.terms, codes, strict=False):
                if isinstance(values := rows.values[term.position], Labels):
                    column[:] = values.codes[at] == code
                else:
                    np.multiply(values[at] - term.centre, 1 / term.scale, out=column)
            chosen = np.equal.outer(self.compared, actions).astype(np.float64)
            centres, numerators = self.numerator[self.compared, None], self.numerator[actions]
            if rows.numerators is not None:
                centres = rows.numerators[at]
                numerators = np.where(chosen[0], centres, 1 - centres)
            design[width:] = ((chosen - centres)[:, None] * design[: self.moderating]).reshape(-1, len(own))
            yield _Chunk(own, design, numerators / rows.taken[at], rows.outcomes[at], chosen)

    def _residuals(self, chunk: _Chunk, theta: Floats, *, fitted: bool) -> tuple[Floats, Floats]:
        """The residuals, and minus their derivative in θ. With `fitted`, that has the fitted means for the outcomes."""
        if not self.is_ratio:
            return chunk.outcomes - theta @ chunk.design, chunk.design
        controls, width = chunk.design[: self.controlling], self.controlling
        treated = (chunk.chosen[:, None] * controls[: self.moderating]).reshape(-1, len(chunk.rows))
        untreated, baseline = chunk.outcomes * np.exp(-theta[width:] @ treated), np.exp(theta[:width] @ controls)
        return untreated - baseline, np.vstack([controls * baseline, treated * (baseline if fitted else untreated)])

    def sums(self, theta: Floats, rows: TrialRows, *, first: bool = False) -> _Sums:
        """In the `first` pass the derivative is Σ w D Dᵀ on either scale, so that it shows redundant terms."""
        value, derivative = np.zeros(self.size), np.zeros((self.size, self.size))
        balance = np.zeros((3, len(self.compared), self.controlling))
        events = np.zeros((len(self.compared) + 1, self.controlling))
        for chunk in self.chunks(rows):
            residuals, slopes = self._residuals(chunk, theta, fitted=False)
            weighted = chunk.design * chunk.weights
            value += weighted @ residuals
            derivative += weighted @ (chunk.design if first else slopes).T
            if first:
                z, controls = weighted[self.controlling :: self.moderating], chunk.design[: self.controlling]
                balance += [z @ controls.T, z * z @ controls.T, z * z @ np.square(controls).T]
                if self.is_ratio:
                    events += (
                        np.vstack([chunk.chosen, 1 - chunk.chosen.sum(axis=0)]) * (chunk.outcomes > 0) @ controls.T
                    )
        return _Sums(value, derivative, balance, events) if first else _Sums(value, derivative)

    def covariance(self, theta: Floats, derivative: Floats, corrected: bool, rows: TrialRows) -> Floats:
        """The sum over these units of the outer products of their influences."""
        total, edges = np.zeros((self.size, self.size)), rows.log.layout.unit_edges
        # A unit that alone has some control's value has all the leverage there, and nothing to add to the error.
        inverse, steady = np.linalg.inv(derivative), derivative + 1e-12 * np.diag(np.diag(derivative))

        def add(scores: Floats, parts: Floats) -> None:
            own = np.linalg.solve(steady - parts, scores[..., None])[..., 0] if corrected else scores @ inverse.T
            total[:] += own.T @ own

        last, scores, parts = -1, np.zeros((1, self.size)), np.zeros((1, self.size, self.size))
        for chunk in self.chunks(rows):
            residuals, slopes = self._residuals(chunk, theta, fitted=True)
            first, final = np.searchsorted(edges, chunk.rows[[0, -1]], side="right") - 1
            starts = np.unique(np.searchsorted(chunk.rows, edges[first : final + 1]))
            open_scores, open_parts = scores[-1:], parts[-1:]
            scores = np.add.reduceat(chunk.design * (chunk.weights * residuals), starts, axis=1).T
            if corrected:
                weighted = chunk.design * chunk.weights
                parts = np.array([weighted[:, a:b] @ slopes[:, a:b].T for a, b in pairwise([*starts, None])])
            if first == last:  # The chunk's first unit began in the chunk before.
                scores[:1] += open_scores
                parts[:1] += open_parts
            else:
                add(open_scores, open_parts)
            add(scores[:-1], parts[:-1])
            last = final
        add(scores[-1:], parts[-1:])
        return total


@dataclass(frozen=True, eq=False)
class ExcursionFit:
    """The solution for the effect's terms, in the covariates' own units. Each action's intercept begins its block."""

    equations: Equations
    census: Census
    values: Floats
    covariance: Floats
    df: int
    corrected: bool
    balance: Floats

    @property
    def terms(self) -> list[Term]:
        """The moderators' terms."""
        return self.equations.terms[: self.equations.moderating - 1]

    def combination(self, action: int, weights: Floats) -> tuple[float, float]:
        """A weighted sum of the coefficients of one compared action, and its standard error."""
        own = slice(action * len(weights), (action + 1) * len(weights))
        return float(weights @ self.values[own]), abs(float(weights @ self.covariance[own, own] @ weights)) ** 0.5


def _on_rows(specification: Specification, work: Callable[[TrialRows], Any], log: LogArrays) -> Any:
    return work(TrialRows(log, specification))


def fit(log: Log, specification: Specification, reference: int, numerator: float | None) -> ExcursionFit:
    """`reference` is the code of the action that the others are compared with."""
    stream, names = stream_of(log), [one.name for one in specification.covariates] + [specification.numerator]
    whole = None if stream else TrialRows(arrays_of(log), specification)

    def total(work: Callable[[TrialRows], Any]) -> Any:
        return stream.fold(partial(_on_rows, specification, work), filter(None, names)) if stream else work(whole)  # type: ignore[arg-type]

    census: Census = total(census_of)
    if not census.used:
        remedy = "Check --available, and that the outcomes and any covariates are filled in."
        if specification.lag:
            remedy += " A lag never crosses a gap in time: if the times step by more than 1, raise --max-gap."
        raise InputError("No randomized row has both an outcome and every covariate.", remedy)
    terms, actions = terms_of(specification, census), log.actions
    compared, shares = [code for code in range(len(actions)) if code != reference], census.shares / census.used
    if numerator is not None:
        shares[compared[0]], shares[reference] = numerator, 1 - numerator
    moderating = 1 + sum(term.position < specification.moderators for term in terms)
    equations = Equations(terms, moderating, compared, shares, specification.is_ratio)
    if (df := census.units - equations.size) < 1:
        cause = f"There are {counted(equations.size, 'coefficient')} to fit, and {counted(census.units, 'unit')}."
        raise InputError(cause, "The errors need more units than coefficients. Check --unit, or use fewer columns.")
    theta, mean = np.zeros(equations.size), census.outcome / census.used
    if specification.is_ratio and not mean:
        raise InputError(
            f"Every outcome is 0 in {quoted(roles_of(log).reward)}, so there is no ratio.", "Check --reward."
        )
    theta[0] = np.log(mean) if specification.is_ratio else mean
    first: _Sums = total(partial(equations.sums, theta, first=True))
    _refuse_redundant(first.derivative, equations, actions, census)
    assert first.balance is not None
    assert first.events is not None
    if specification.is_ratio:
        ordered = [actions[code] for code in (*compared, reference)]
        _refuse_eventless(first.events, specification, census, terms, ordered, roles_of(log).reward)
        theta, derivative = _newton(lambda at: total(partial(equations.sums, at)), theta, equations, actions)
    else:
        theta, derivative = theta + np.linalg.solve(first.derivative, first.value), first.derivative
    corrected = specification.is_ratio or census.units <= CORRECTED_UNITS
    covariance = total(partial(equations.covariance, theta, derivative, corrected))
    unscale = np.diag([1, *(1 / term.scale for term in terms[: moderating - 1])])
    unscale[0, 1:] = [-term.centre / term.scale for term in terms[: moderating - 1]]
    unscale, own = np.kron(np.eye(len(compared)), unscale), slice(equations.controlling, None)
    values, covariance = unscale @ theta[own], unscale @ covariance[own, own] @ unscale.T
    return ExcursionFit(equations, census, values, covariance, df, corrected, first.balance)


def _names(equations: Equations, actions: tuple[str, ...]) -> list[str]:
    """What a message calls each coefficient."""
    own = [quoted(term.name) for term in equations.terms]
    effects = [
        f"the effect of action {quoted(actions[code])}{term}"
        for code in equations.compared
        for term in ("", *(f" by {name}" for name in own[: equations.moderating - 1]))
    ]
    return ["the intercept", *own, *effects]


def _refuse_redundant(products: Floats, equations: Equations, actions: tuple[str, ...], census: Census) -> None:
    for index in range(1, len(products)):
        weights = np.linalg.solve(products[:index, :index], products[:index, index])
        if products[index, index] - weights @ products[:index, index] > _REDUNDANT * products[index, index]:
            continue
        name = _names(equations, actions)[index]
        if index >= equations.controlling:
            cause = f"The design is singular: {name} cannot be estimated, since the rows of some value lack an action."
            remedy = "Merge the rare values of that --moderator, or leave it out."
            term = (index - equations.controlling) % equations.moderating
            if term and (rows := census.covariates[equations.terms[term - 1].position].rows):
                rarest = min(rows, key=rows.__getitem__)
                remedy += f" The rarest is {quoted(rarest)}, in {counted(rows[rarest], 'row')}."
            raise InputError(cause, remedy)
        others = [term.name for term, weight in zip(equations.terms, weights[1:], strict=False) if abs(weight) > 1e-6]
        cause = f"The design is singular: {name} is a linear function of {listed(others) or 'the intercept'}."
        raise InputError(cause, "Leave one of those columns out.")


def _refuse_eventless(
    events: Floats, specification: Specification, census: Census, terms: list[Term], actions: list[str], reward: str
) -> None:
    """A ratio needs events at each value of a category, and under each action there if the category is a moderator."""

    def refuse(counts: Floats, where: str, remedy: str, *, by_action: bool = True) -> None:
        if not (counts.all() if by_action else counts.any()):
            under = f" under action {quoted(actions[counts.argmin()])}" if counts.any() else ""
            cause = f"Column {quoted(reward)} is always 0{under}{where}, so the ratio cannot be estimated."
            raise InputError(cause, f"{remedy}, or use --scale difference.")

    refuse(events[:, 0], "", "Check --reward and --action")
    for position, covariate in enumerate(specification.covariates):
        if labels := sorted(census.covariates[position].rows, key=label_order):
            own = events[:, 1:][:, [term.position == position for term in terms]].T
            for label, counts in zip(labels, [events[:, 0] - own.sum(axis=0), *own], strict=True):
                where = f" where {quoted(covariate.name or 'row')} is {quoted(label)}"
                remedy = f"Merge that value with another, leave the column out of {covariate.flag}"
                refuse(counts, where, remedy, by_action=position < specification.moderators)


def _newton(
    sums_at: Callable[[Floats], _Sums], theta: Floats, equations: Equations, actions: tuple[str, ...]
) -> tuple[Floats, Floats]:
    """The root and M there. A coefficient that runs away has a value of its column without any event."""
    start = theta
    for _ in range(_STEPS):
        sums = sums_at(theta)
        step, _, rank, _ = np.linalg.lstsq(sums.derivative, sums.value, rcond=1e-14)
        if rank < len(theta):  # No event holds the coefficients back in this direction.
            theta = start + np.linalg.svd(sums.derivative)[2][-1]
            break
        if np.abs(step).max() < _TOLERANCE:
            return theta, sums.derivative
        theta = theta + step / max(np.abs(step).max() / _LONGEST_STEP, 1)
        if np.abs(theta - start).max() > _DIVERGED:
            break
    moved = np.abs(theta - start)
    # If the reference value has no event, the intercept runs one way and the column's other values the other.
    worst = int(np.flatnonzero(moved > moved.max() / 2)[-1])
    cause = f"The fit does not converge: the coefficient of {_names(equations, actions)[worst]} grows without bound."
    remedy = "Under some action, the outcome is always 0 for a value of that column. Merge that value, or leave it out."
    raise InputError(cause, remedy)
