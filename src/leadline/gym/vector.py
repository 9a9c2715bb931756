"""This module has `Shift` and `Realign` for vector environments.

A vector wrapper has an adapter (`gym.adapters`) for each sub-environment, so that each has its own shift, belief and
episodes.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from leadline.core.arrays import Floats
from leadline.core.errors import InputError
from leadline.frames.anchors.base import Anchor
from leadline.frames.anchors.sensor import Sensor, TrueShift
from leadline.frames.localizer import Localizer, filter_of
from leadline.frames.shifts.families import Shifts
from leadline.gym.adapters import ANCHOR, Adapter, Request, ShiftAdapter
from leadline.gym.fixed_info import FixedInfo
from leadline.gym.position import Position, Space, Where
from leadline.gym.wrappers import Unshifted, anchor_request, realign_adapter, unshifted_in

# These are values of `AutoresetMode`, which came with Gymnasium 1.1. Before it, every vector reset at the next step.
_NEXT_STEP, _SAME_STEP = "NextStep", "SameStep"


class _VectorWrapper(VectorWrapper):
    """Calls each sub-environment's adapter, in any of Gymnasium's autoreset modes.

    An episode's first observation comes from the step after the last one (NEXT_STEP), from the last step itself, whose
    own observation moves to `info["final_obs"]` (SAME_STEP), or from a masked reset (DISABLED).
    """

    _adapters: Sequence[Adapter]
    _maps_actions: bool
    _fixed_info: FixedInfo | None

    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        if not isinstance(env, VectorEnv):
            raise InputError("This is not a vector environment.", "Use Shift and Realign.")
        super().__init__(env)
        # Sub-environments may share one metadata dict, so the environment's own attribute is the safer source.
        declared = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode = getattr(declared, "value", declared) or _NEXT_STEP
        self._ended = np.zeros(self.num_envs, dtype=bool)
        self._latest: list[Any] = [None] * self.num_envs

    def _set_up(self, fixed_info: bool) -> None:
        self._fixed_info = FixedInfo(self._adapters[0]) if fixed_info else None
        self.single_observation_space = self._adapters[0].space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)

    def _seed(self, index: int, seed: int | None) -> None:
        """Called for each sub-environment that is reset by hand."""

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        mask = (options or {}).get("reset_mask")  # The environment removes it from the options.
        if mask is not None and not hasattr(gymnasium.vector, "AutoresetMode"):
            cause = f"Gymnasium {gymnasium.__version__} ignores reset_mask, and would reset every sub-environment."
            raise InputError(cause, "Install gymnasium>=1.1, or leave reset_mask out.")
        observations, infos = self.env.reset(seed=seed, options=options)
        for index, observation in enumerate(iterate(self.env.observation_space, observations)):
            if mask is None or mask[index]:
                self._seed(index, None if seed is None else seed[index] if np.ndim(seed) else seed + index)
                self._ended[index] = False
                self._latest[index], extra = self._observe(index, observation, infos, None)
                self._add_info(infos, extra, index)
        return self._batch(self.single_observation_space, self._latest), self._tidied(infos)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        sent = [
            adapter.action(action)
            for adapter, action in zip(self._adapters, iterate(self.action_space, actions), strict=True)
        ]
        actions = self._batch(self.single_action_space, sent) if self._maps_actions else actions
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        ended = np.logical_or(terminated, truncated)
        for index, observation in enumerate(iterate(self.env.observation_space, observations)):
            first = self._mode == _NEXT_STEP and self._ended[index]
            outcome = rewards[index], terminated[index]
            if self._mode == _SAME_STEP and ended[index]:
                last, extra = self._observe(index, infos["final_obs"][index], infos.get("final_info", {}), outcome)
                first = True
                self._add_info(infos, {"final_obs": last, "final_info": extra}, index)
            self._latest[index], extra = self._observe(index, observation, infos, None if first else outcome)
            self._add_info(infos, extra, index)
        self._ended = ended
        return (
            self._batch(self.single_observation_space, self._latest),
            rewards,
            terminated,
            truncated,
            self._tidied(infos),
        )

    def _observe(self, index: int, observation: Any, infos: dict[str, Any], outcome: Any) -> tuple[Any, dict[str, Any]]:
        reading = _reading(infos, index)
        observation, extra = self._adapters[index].observe(observation, reading, outcome)
        return observation, extra if self._fixed_info is None else self._fixed_info(reading, extra)

    def _tidied(self, infos: dict[str, Any]) -> dict[str, Any]:
        """Under `fixed_info`, drop the readings that have been turned into arrays."""
        if self._fixed_info is not None:
            for batch in (infos, infos.get("final_info", {})):
                batch.pop(ANCHOR, None)
                batch.pop(f"_{ANCHOR}", None)
        return infos

    def _batch(self, space: Space, items: list[Any]) -> Any:
        empty: Any = create_empty_array(space, self.num_envs)
        return concatenate(space, items, empty)


def _reading(infos: dict[str, Any], index: int) -> Any:
    """One sub-environment's reading, or None. Where there is none the batch holds 0, so the mask must be read.

    Gymnasium also casts all bare values to the type of the first. Among floats that makes None a NaN, which can be
    undone. Among whole numbers and flags it makes up or cuts off readings, which cannot.
    """
    if ANCHOR not in infos or not infos.get(f"_{ANCHOR}", {index: True})[index]:
        return None
    kind, reading = getattr(infos[ANCHOR], "dtype", np.dtype(object)).kind, infos[ANCHOR][index]
    if kind in "biu":
        cause = f"The anchors were batched as {infos[ANCHOR].dtype}, which may have changed some of them."
        raise InputError(cause, "In each sub-environment, put leadline.Reading(value) in info['anchor'].")
    if kind != "f" or not (missing := np.isnan(reading)).any():
        return reading
    return None if missing.all() else np.ma.masked_array(reading, missing)


class VectorShift(_VectorWrapper):
    """`Shift` for a vector environment, with the same arguments. One seed gives the same draws as `Shift` on each."""

    _adapters: Sequence[ShiftAdapter]

    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        shifts: Shifts,
        anchors: Anchor | Sequence[Anchor] | None = None,
        *,
        position: Where = None,
        true_shift: TrueShift = "random",
        outlier_rate: float = 0.0,
        jump_rate: float = 0.0,
        fixed_info: bool = False,
    ) -> None:
        super().__init__(env)
        sensors = [Sensor(shifts, anchors, true_shift, outlier_rate, jump_rate) for _ in range(self.num_envs)]
        source = Position(env.single_observation_space, shifts.dimension, position)
        self._adapters = [ShiftAdapter(sensor, source) for sensor in sensors]
        self._maps_actions = shifts.commands == "sensor"
        self._set_up(fixed_info)

    @property
    def true_shifts(self) -> list[Floats | None]:
        """Each sub-environment's present shift, for scoring."""
        return [copy.copy(adapter.sensor.shift) for adapter in self._adapters]

    def _seed(self, index: int, seed: int | None) -> None:
        if seed is not None or self._adapters[index].sensor.rng is None:
            self._adapters[index].sensor.rng = np.random.default_rng(seed).spawn(1)[0]


class VectorRealign(_VectorWrapper):
    """`Realign` for a vector environment, with the same arguments. `localizers` has a copy for each sub-environment."""

    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        localizer: Localizer,
        *,
        position: Where = None,
        space: Space | None = None,
        fixed_info: bool = False,
    ) -> None:
        super().__init__(env)
        batcher = env.unwrapped
        if hasattr(batcher, "_add_info"):
            vars(batcher)["_add_info"] = partial(_add_info_with_masks, batcher._add_info)
        self.localizers = tuple(copy.copy(localizer) for _ in range(self.num_envs))
        source, inner = env.single_observation_space, _unshifted_in(env)
        self._adapters = [
            realign_adapter(own, source, position, space, inner, partial(_anchor_request, env, index))
            for index, own in enumerate(self.localizers)
        ]
        self._set_up(fixed_info)
        self._maps_actions = localizer.shifts.commands == "sensor" or filter_of(localizer).spec.actor.overrides


def _add_info_with_masks(add_info: Any, infos: dict[str, Any], own: dict[str, Any], index: int) -> Any:
    """Gymnasium's batching drops an array's mask, which would turn what lay under it into a reading. NaN survives."""
    if isinstance(reading := own.get(ANCHOR), np.ma.MaskedArray):
        own = own | {ANCHOR: np.ma.filled(reading.astype(np.float64), np.nan)}
    return add_info(infos, own, index)


def _unshifted_in(env: Any) -> Unshifted | None:
    while isinstance(env, VectorWrapper) and not isinstance(env, VectorShift):
        env = env.env
    if isinstance(env, VectorShift):
        return Unshifted(env.single_observation_space, env._adapters[0].source, env._fixed_info is not None)
    return unshifted_in(env)


def _anchor_request(env: Any, index: int) -> Request | None:
    """How to ask the sub-environment `index` for a reading, if it can be asked."""
    while isinstance(env, VectorWrapper) and not isinstance(env, VectorShift):
        env = env.env
    if isinstance(env, VectorShift):
        return env._adapters[index].ask
    if isinstance(env, AsyncVectorEnv):
        can_ask = _call_worker(env, index, "has_wrapper_attr", "request_anchor")
        return partial(_call_worker, env, index, "request_anchor") if can_ask else None
    return anchor_request(env.envs[index]) if hasattr(env, "envs") else None


def _call_worker(env: Any, index: int, method: str, *args: Any) -> Any:
    """`AsyncVectorEnv.call` for one worker. That method calls them all, so those with an open gate would be asked."""
    pipe = env.parent_pipes[index]
    pipe.send(("_call", (method, args, {})))
    result, succeeded = pipe.recv()
    if not succeeded:
        pipe.close()
        env.parent_pipes[index] = None  # The worker has ended, and `close` must not wait for it.
        _, kind, error, *_ = env.error_queue.get()
        raise error if isinstance(error, BaseException) else kind(error)
    return result
