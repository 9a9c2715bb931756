"""These estimators give a unit's expected sum of rewards, from its first row until it leaves or reaches the horizon H:

    θ = Σ_{t<H} S_t r_t,      S_t = Π_{j<t} (1 − h_j),

where h_t is the hazard of leaving after row t under the target, and r_t the mean reward of those who are still there.

If each unit keeps one action, both are weighted means of the units at risk, and S is the estimate of Kaplan and Meier
(1958), "Nonparametric estimation from incomplete observations". With a draw in each row, hardly any unit follows the
target for long. Whether it stays depends on its whole history, so windows cannot stand in, and `latent/absorbing.py`
models it. In both, the standard error is the jackknife's over groups of units.
"""

import math
from abc import abstractmethod
from contextlib import suppress
from functools import cache
from typing import Any, ClassVar

import numpy as np
import polars as pl

from leadline.core import limits
from leadline.core.arrays import Bools, Floats, Ints, mixed
from leadline.core.errors import InputError
from leadline.core.findings import Finding
from leadline.core.words import counted, listed, quoted
from leadline.evaluation.estimators.base import Estimator, EstimatorOptions, SampleStatistics
from leadline.evaluation.inference.window_curves import SIGNS, Members
from leadline.evaluation.latent.absorbing import AbsorbingModels, EpisodeRows
from leadline.evaluation.results import Answer
from leadline.evaluation.statistics.episodes import EpisodeGatherer, Episodes
from leadline.evaluation.statistics.passes import WHOLE, Key, LogStatistics
from leadline.evaluation.statistics.subsample import ratio_column
from leadline.logs.designs.kinds import MIN_UNITS
from leadline.logs.sampling import own_columns
from leadline.tables.casts.labels import combine, labels
from leadline.tables.casts.numbers import numbers
from leadline.tables.table import Table

_GROUPS, _GROUPS_IF_LARGE, _LARGE = 40, 20, 200_000  # The jackknife's groups, and fewer past so many rows.
_ROWS_PER_STATE = 30
_BINS = 8
_MAX_MEMORY = 8  # The earlier actions that a target may look at. Each doubles the states.
_UNSEEN, _MUCH_UNSEEN = 0.02, 0.2  # A target's expected number of steps in which it takes an action never seen there.


def horizon_for(log: LogStatistics, given: int | None) -> int:
    longest = log.sample(WHOLE).layout.longest_unit
    if given is None and longest > limits.TOTAL_HORIZON:
        cause = f"The longest unit has {longest:,} rows, and a total takes at most {limits.TOTAL_HORIZON:,}."
        raise InputError(cause, "Give a shorter --horizon. A total needs many units that end, so check --unit too.")
    return given or longest


class _Total(Estimator):
    """`replicates` has a row for each model, with its total from all units and then without each group."""

    uses_windows = False
    estimand = "total"
    interval_kind: ClassVar[str]

    def __init__(self, statistics: SampleStatistics) -> None:
        super().__init__(statistics)
        self.episodes: Episodes = statistics.gathered
        self.horizon: int = statistics.gatherer.horizon
        self.weights = np.ones(1)

    @classmethod
    def gatherer(cls, log: LogStatistics, key: Key, options: EstimatorOptions) -> EpisodeGatherer:
        layout, sample = log.sample(WHOLE).layout, log.sample(key)
        if sample.members < sample.layout.rows:
            raise InputError(
                "A total is a whole unit's, and --by changes within units.", "Give a column that does not."
            )
        if options.design.blocks > layout.units:
            cause = "A total needs one draw for each row or for each unit, and these units have several blocks."
            raise InputError(cause, "Give the --randomized-by column as --unit, or leave out --estimand.")
        columns = dict.fromkeys([*log.roles.states, *(name for target in log.targets for name in target.columns)])
        # Timestamps differ between units, so one that stops within two steps of the last may be about to go on.
        slack = 0 if log.metadata.time_kind == "index" else 2 * layout.duration / max(layout.rows - layout.units, 1)
        end = layout.last_time - slack if log.metadata.time_kind and not layout.has_events else None
        total = layout.rows if key == WHOLE else 0
        return EpisodeGatherer(
            horizon_for(log, options.horizon), layout.longest_unit, end, options.left, tuple(columns), total
        )

    @abstractmethod
    def replicates(self, target: int) -> Floats: ...

    @abstractmethod
    def limits_of(self, target: int) -> tuple[list[Finding], str | None]:
        """The findings about one target, and why its total cannot be known, if it cannot."""

    @abstractmethod
    def assumes(self) -> tuple[str, ...]: ...

    def answer(self, members: Members) -> tuple[Answer, list[Finding]]:
        statistics = self.statistics
        if not all(statistics.targets[index].supported for index in members) or not statistics.sample.reward.count:
            return self.no_answer(members, self.interval_kind), []
        if (draws := min(self.episodes.units, statistics.options.design.draws or MIN_UNITS)) < MIN_UNITS:
            message = f"A total needs at least {MIN_UNITS} independent units, and there are {draws}."
            finding = Finding("few-clusters", "severe", message, "Check --unit, or leave out --estimand.")
            return self.no_answer(members, self.interval_kind), [finding]
        totals = np.tensordot(SIGNS[: len(members)], [self.replicates(index) for index in members], 1)
        value, groups = float(self.weights @ totals[:, 0]), totals.shape[1] - 1
        variances = (groups - 1) * totals[:, 1:].var(axis=1) + np.square(totals[:, 0] - value)
        found = [self.limits_of(index) for index in members]
        answer = self.make_answer(
            members,
            value,
            math.sqrt(self.weights @ variances),
            groups - len(members),
            assumes=(*self.assumes(), self._on_censoring(), "The stated probabilities are right."),
            interval_kind=self.interval_kind,
            unknown=next((cause for _, cause in found if cause), None),
        )
        return answer, [finding for findings, _ in found for finding in findings]

    def _on_censoring(self) -> str:
        return "Units that were cut off would have gone on like those that were followed for longer."

    def findings(self) -> list[Finding]:
        statistics, units, left = self.statistics, self.episodes.units, self.episodes.left
        longest, found = statistics.gatherer.longest, []
        if statistics.options.left is None:
            ended = "" if statistics.gatherer.study_end is None else " or have a row at the study's end"
            message = (
                f"{left:,} of {counted(units, 'unit')} are taken to have left. The other {units - left:,} have the "
                f"most, {counted(longest, 'row')},{ended} and are taken to be censored."
            )
            remedy = "If others were still there when their rows ended, mark those that left with --left COLUMN."
            if statistics.sample.layout.has_events:
                message += " The rows come at uneven times, so a total is a unit's sum within the logged period."
            found.append(Finding("assumed-leaving", "warning" if left else "note", message, remedy))
        if self.horizon > longest:
            message = f"--horizon is {self.horizon:,}, and the longest unit has {counted(longest, 'row')}."
            remedy = "The later rows are extrapolated, which the interval does not allow for. Give a shorter horizon."
            found.append(Finding("short-runs", "warning", message, remedy))
        return found


class KaplanMeier(_Total):
    method = "kaplan-meier"
    designs = frozenset(["parallel"])
    interval_kind = "jackknife"

    def __init__(self, statistics: SampleStatistics) -> None:
        super().__init__(statistics)
        assert self.episodes.sums is not None
        sums = self.episodes.sums[:, :, self.episodes.sums.any(axis=(0, 1, 3))]
        self._sums, self._curves = sums, cache(self._curves_of)

    def _curves_of(self, target: int) -> tuple[Floats, Floats, Floats]:
        """S_t and r_t, and the units' weight in each row. Where no unit is left to tell, the arm's means stand in."""
        own = self._sums[:, target]
        whole = own.sum(axis=1, keepdims=True)
        present, rewards, at_risk, left = np.concatenate([whole, whole - own], axis=1)

        def means(totals: Floats, counts: Floats) -> Floats:
            overall = totals.sum(axis=1, keepdims=True) / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)
            return np.where(counts > 1e-9, totals / np.maximum(counts, 1e-9), overall)

        staying = np.cumprod(1 - means(left, at_risk), axis=1)
        return np.pad(staying[:, :-1], ((0, 0), (1, 0)), constant_values=1), means(rewards, present), present[0]

    def replicates(self, target: int) -> Floats:
        staying, rewards, _ = self._curves(target)
        return (staying * rewards).sum(axis=1)[None]  # type: ignore[no-any-return]

    def limits_of(self, target: int) -> tuple[list[Finding], str | None]:
        staying, _, present = self._curves(target)
        if (share := staying[0, present <= 1e-9].sum() / staying[0].sum()) <= _UNSEEN:
            return [], None
        message = f"For {self.statistics.name((target,))}, {share:.0%} of the expected rows lie where no unit has one."
        finding = Finding("short-runs", "warning", message, "They are extrapolated. Give a shorter --horizon.")
        return [finding], "no unit was followed for so long" if share > _MUCH_UNSEEN else None

    def assumes(self) -> tuple[str, ...]:
        return (f"The {self.statistics.options.design.draws:,} draws are independent of each other.",)


class Absorbing(_Total):
    method = "absorbing"
    interval_kind = "model-based"
    markov: ClassVar[bool] = False

    def __init__(self, statistics: SampleStatistics) -> None:
        super().__init__(statistics)
        assert self.episodes.rows
        self._frame = frame = self.episodes.rows.in_order()
        self._binned: list[str] = []
        self._policy, self._replicates = cache(self._policy_of), cache(self._replicates_of)
        actions, treatment = frame["action"].to_numpy(), statistics.metadata.treatment
        doses = actions == treatment if treatment is not None else actions > 0
        states = self._states(doses)
        cells, count = combine([states, actions])
        weights = 1 / frame["behavior"].to_numpy()
        cell_states, cell_doses = np.zeros(count, np.int64), np.zeros(count)
        cell_states[cells], cell_doses[cells] = states, doses
        groups = mixed(frame["priority"].to_numpy()) % (_GROUPS if len(frame) <= _LARGE else _GROUPS_IF_LARGE)
        self._rows = EpisodeRows(
            frame["place"].to_numpy(),
            states,
            cells,
            weights / (np.bincount(cells, weights) / np.bincount(cells))[cells],
            *(frame[name].to_numpy() for name in ("reward", "at_risk", "leaves")),
            combine([groups.astype(np.int64)])[0],
            cell_states,
            cell_doses,
        )  # type: ignore[call-arg]
        self._models = AbsorbingModels(self._rows, self.horizon, markov=self.markov)
        self.weights = np.array([one.weight for one in self._models.structures])

    def _states(self, doses: Bools) -> Ints:
        """The observed state: the state columns, availability, and all that the targets look at.

        Text and whole numbers name states, as long as there are `_ROWS_PER_STATE` rows for each. Other numbers are cut
        into bins.
        """
        statistics, frame = self.statistics, self._frame
        places, actions = frame["place"].to_numpy(), frame["action"].to_numpy()
        parts: list[Any] = [actions < 0]
        table = own_columns(frame, statistics.metadata.decimal)
        if (memory := max(target.memory for target in statistics.targets)) > _MAX_MEMORY:
            cause = f"A target looks at its last {memory} actions, and a total can follow {_MAX_MEMORY}."
            raise InputError(cause, "Let it look back less far.")
        parts += [np.roll(doses, back) & (places >= back) for back in range(1, memory + 1)]
        if len(statistics.metadata.actions) == 2:  # A bin must not blur the line at which a rule changes its mind.
            for target in statistics.targets:
                taken = self._probabilities(target.name)
                parts.append(np.rint(_BINS * np.where(actions == 0, 1 - taken, taken)).astype(np.int8))
        # Whole numbers may name states, so they are cut into bins only if there is no other way.
        for most in (len(frame), _BINS):
            self._binned = []
            states, count = combine([*parts, *(self._codes(table, name, most) for name in table.names)])
            if count <= max(len(frame) / _ROWS_PER_STATE, 2 * _BINS):
                return states
        cause = f"{counted(count, 'state')} are too many for a model of {counted(len(frame), 'row')}."
        raise InputError(cause, "Give fewer columns as --state, or group their values.")

    def _codes(self, table: Table, name: str, most: int) -> Ints:
        if (distinct := table.column(name).n_unique()) > _BINS:
            with suppress(InputError):
                values = numbers(table, name)
                if not np.isnan(values).all() and (distinct > most or (values % 1 > 0).any()):
                    self._binned.append(name)
                    bins = max(_BINS // max(len(table.names) - 1, 1), 2)
                    cuts = np.nanquantile(values, np.arange(1, bins) / bins, method="inverted_cdf")
                    return np.where(np.isnan(values), -1, np.searchsorted(cuts, values))
        return labels(table, name).codes

    def _probabilities(self, target: str) -> Floats:
        return self._frame.select(pl.col(ratio_column(target)) * pl.col("behavior")).to_series().to_numpy()

    def _policy_of(self, target: int) -> tuple[Floats, Floats]:
        """Each cell's probability, and each state's for actions that it never shows. Those go to the logged ones."""
        rows, statistics = self._rows, self.statistics
        taken, sizes = self._probabilities(statistics.targets[target].name), np.bincount(rows.cells)
        policy = np.bincount(rows.cells, rows.weights * taken) / sizes
        if statistics.targets[target].is_behavior:
            return sizes / np.bincount(rows.cell_states, sizes)[rows.cell_states], np.zeros(rows.states.max() + 1)
        if len(statistics.metadata.actions) > 2 and np.abs(taken - policy[rows.cells]).max() > 1 / _BINS:
            cause = f"{statistics.name((target,))} varies within a state of the model behind the total."
            raise InputError(cause, "Give --state a column that names the policy's own cases.")
        lacking = np.maximum(1 - np.bincount(rows.cell_states, policy), 0)
        policy += lacking[rows.cell_states] * sizes / np.bincount(rows.cell_states, sizes)[rows.cell_states]
        return policy / np.bincount(rows.cell_states, policy)[rows.cell_states], lacking

    def _replicates_of(self, target: int) -> Floats:
        return self._models.totals(self._policy(target)[0])

    def replicates(self, target: int) -> Floats:
        return self._replicates(target)

    def limits_of(self, target: int) -> tuple[list[Finding], str | None]:
        policy, lacking = self._policy(target)
        if lacking.max() < 1e-6 or (steps := self.weights @ self._models.totals(policy, lacking)[:, 0]) <= _UNSEEN:
            return [], None
        message = (
            f"About {steps:.2g} times in each unit, {self.statistics.name((target,))} takes an action that its state "
            "never shows. The logged actions stand in there, which the interval does not allow for."
        )
        finding = Finding("no-matching-action", "warning", message, "Collect more units, or use fewer states.")
        return [finding], "the log lacks the target's actions in some states" if steps > _MUCH_UNSEEN else None

    def assumes(self) -> tuple[str, ...]:
        names = self.statistics.gatherer.columns
        state = f"{listed(names)}, the action" if names else "the action"
        if self._binned:
            state = state.replace(", the action", f" ({listed(self._binned)} in bins), the action")
        history = "" if self.markov else ", and on earlier actions no more than a stock or a count of them shows"
        units = self._frame["unit"].n_unique()
        fitted = (
            f"The {units:,} units" if units >= self.episodes.units else f"A sample of {units:,} units is used. They"
        )
        return (
            f"Leaving and the reward depend on {state} and the row's number{history}. So it is under the target.",
            f"{fitted} are independent of each other.",
        )

    def findings(self) -> list[Finding]:
        found, best = super().findings(), max(self._models.candidates, key=lambda one: one.weight)
        if best.summary and self._models.candidates[0].weight < 0.1:
            what = " and ".join(
                name for name, own in zip(("leaving", "the reward"), best.terms, strict=True) if own.degree
            )
            message = f"Earlier actions move {what} beyond the observed state."
            if self.markov:
                return [
                    *found,
                    Finding("hidden-state", "severe", message, "Method 'markov' is biased here: use 'auto'."),
                ]
            message += " The totals follow fitted curves to longer runs of one action than the log has."
            remedy = "Do not rely on them for targets far from behavior. A trial by unit would settle it."
            found.append(Finding("hidden-state", "warning", message, remedy))
        if ordinal := [
            name for name in self._binned if self._frame[f"column:{name}"].cast(pl.String).str.contains(r"^\d+$").all()
        ]:
            message = f"Column {quoted(ordinal[0])} has too many values for this log, and was cut into bins by size."
            remedy = "If its numbers are only names, the totals may be far off: group them, or collect more units."
            found.append(Finding("hidden-state", "warning", message, remedy))
        return found


class AbsorbingMarkov(Absorbing):
    method = "markov"
    markov = True
