"""The torus and the tiled maze, unshifted. They never terminate; their registration ends an episode at 400 steps."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from leadline.core.arrays import Ints
from leadline.core.errors import InputError
from leadline.worlds.world import World, make_world


class WorldEnv(gymnasium.Env[Ints, int]):
    """The observation is the cell's coordinates. `world` has the shifts that it hides, and policies for it."""

    metadata = {"render_modes": ["ansi"], "render_fps": 10}  # noqa: RUF012 - Gymnasium declares it so.

    def __init__(self, world: World, render_mode: str | None) -> None:
        self.world, self.render_mode, self._state = world, render_mode, 0
        self.observation_space = spaces.MultiDiscrete(list(world.shape))
        self.action_space = spaces.Discrete(world.actions)  # type: ignore[assignment]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Ints, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = int(self.np_random.random() * len(self.world.cells))
        return self.world.cells[self._state].copy(), {}

    def step(self, action: int) -> tuple[Ints, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise InputError(
                f"{action!r} is not an action.", f"Give a whole number from 0 to {self.world.actions - 1}."
            )
        self._state = self.world.next_state(self._state, int(action), self.np_random)
        return self.world.cells[self._state].copy(), float(self.world.rewards[self._state]), False, False, {}

    def render(self) -> Any:
        """A row of text for each y, with A for the agent and G for the goal. Further axes are stacked below."""
        if self.render_mode is None:
            return None
        marks = np.full(self.world.shape, "#")
        marks[tuple(self.world.cells.T)], marks[self.world.goal] = ".", "G"
        marks[tuple(self.world.cells[self._state])] = "A"
        return "\n".join(map("".join, marks.T.reshape(-1, self.world.shape[0]).tolist()))


class TorusEnv(WorldEnv):
    def __init__(
        self,
        shape: Sequence[int] = (16, 16),
        goal: Sequence[int] | None = None,
        slip: float = 0.0,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(make_world("torus:" + "x".join(map(str, np.ravel(shape))), goal=goal, slip=slip), render_mode)


class MazeEnv(WorldEnv):
    def __init__(
        self,
        tiles: Sequence[int] = (4, 4),
        goal: Sequence[int] | None = None,
        slip: float = 0.0,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(make_world("maze:" + "x".join(map(str, np.ravel(tiles))), goal=goal, slip=slip), render_mode)
