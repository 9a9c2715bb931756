import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import SyncVectorEnv
from vectors import MODES, vector_of

import leadline as ll
from leadline.gym import Realign, Shift, VectorRealign, VectorShift

TURNS = [np.linalg.matrix_power([[0, -1], [1, 0]], turns) for turns in range(4)]
TURNED_ACTIONS = [[0, 1, 2, 3, 4], [0, 3, 4, 2, 1], [0, 2, 1, 4, 3], [0, 4, 3, 1, 2]]
PLACES = [[2, 1], [6, 8], [3, 7], [5, 2]]
POINTMAZE = pytest.mark.skipif(
    gym.__version__.startswith("1.1."), reason="PointMaze does not start under Gymnasium 1.1."
)


class Sampler(gym.Env):
    """Hands out samples of a space, and remembers the last."""

    action_space = spaces.Discrete(2)

    def __init__(self, space):
        self.observation_space = space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.step(0)[::4]

    def step(self, action):
        self.last = self.observation_space.sample()
        return self.last, 0.0, False, False, {}


class Line(gym.Env):
    """A real shifted world: the state counts the steps, and the shift changes sign with each episode."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,), np.float64), spaces.Discrete(1)

    def __init__(self, length, shift, probe_at):
        self.length, self.shift, self.probe_at = length, -shift, probe_at

    def reset(self, *, seed=None, options=None):
        self.time, self.shift = -1, -self.shift
        return self.step(0)[::4]

    def step(self, action):
        self.time += 1
        info = {"time": self.time, "shift": self.shift} | ({"anchor": self.shift} if self.time == self.probe_at else {})
        return np.array([self.time + self.shift]), 0.0, self.time == self.length, False, info


@pytest.mark.parametrize(("name", "options"), [("Torus", {}), ("Torus", {"shape": (3, 4, 5)}), ("Maze", {"slip": 0.2})])
def test_the_environments_pass_check_env(name, options):
    env = gym.make(f"leadline/{name}-v0", **options)
    check_env(env.unwrapped)
    shifts, anchor = env.unwrapped.world.shifts, ll.Coordinate(noise=1, rate=0.7)
    with pytest.warns(UserWarning, match="different from the unwrapped version"):
        check_env(Realign(Shift(env, shifts, anchor), ll.Localizer(shifts, anchor)), skip_render_check=True)


def test_the_maze_is_drawn_in_rows():
    env = gym.make("leadline/Maze-v0", tiles=(2, 1), goal=(2, 0), render_mode="ansi")
    env.reset(seed=0)
    assert env.render().replace("A", ".").splitlines()[:3] == ["##G####.##", "#...##...#", "..#....#.."]


@pytest.mark.parametrize(
    ("name", "slip", "shifts", "anchor", "evidence"),
    [
        ("Torus", 0, None, ll.Coordinate("uniform", rate=0.1), ()),
        ("Torus", 0.2, None, ll.Coordinate("cyclic", 2.0, rate=0.5), ()),
        ("Torus", 0, None, ll.Coordinate([3, 1], 0.4, rate=0.3), ()),
        ("Torus", 0, None, ll.Probe([0, 1], bias=2, rate=0.3), ()),
        ("Torus", 0, None, ll.Projection([[1, 2], [0, 1]], 1.5, rate=0.3), ()),
        ("Maze", 0.1, None, ll.Probe(2, axes=[1], rate=0.3), "transition"),
        ("Maze", 0, None, ll.Landmarks(PLACES, "abca", rate=0.5), ()),
        ("Maze", 0.3, None, ll.Landmarks(PLACES, confusion=[[0.8, 0.2], [0.1, 0.9]], rate=0.9), ()),
        ("Maze", 0, None, ll.Measurement(lambda states: np.hypot(*states.T), 1.0, rate=0.2), ()),
        ("Torus", 0.4, ll.Maps.linear(TURNS, period=10, actions=TURNED_ACTIONS, commands="world"), None, "transition"),
        (
            "Torus",
            0,
            ll.Maps.linear(TURNS, period=10, actions=TURNED_ACTIONS, commands="sensor"),
            ll.Coordinate(rate=0.1),
            "transition",
        ),
    ],
)
def test_wrappers_and_compiled_rollouts_agree_on_the_same_draws(name, slip, shifts, anchor, evidence):
    size = {"shape": (10, 10)} if name == "Torus" else {"tiles": (2, 2)}
    env = gym.make(f"leadline/{name}-v0", slip=slip, goal=(6, 8), max_episode_steps=40, **size)
    world, episodes = env.unwrapped.world, 12
    shifts, policy = shifts or world.shifts, world.planned_policy()
    result = ll.rollout(world, anchor, shifts=shifts, evidence=evidence, episodes=episodes, horizon=40, rng=7)
    shifted = Shift(env, shifts, anchor)
    realigned = Realign(
        shifted, ll.Localizer(shifts, anchor, evidence=world.evidence(evidence) if evidence else (), rng=7)
    )
    for controller, version in {"localizer": realigned, "uncorrected": shifted, "oracle": env}.items():
        played = []
        for episode in range(episodes):
            observation, info = version.reset(seed=None if episode else 7)
            total, lock_time = 0, None
            for step in range(40):
                lock_time = step if lock_time is None and info.get("localizer_status") == "locked" else lock_time
                observation, reward, _, _, info = version.step(policy(observation))
                total += reward
            played.append((total, lock_time))
        assert played == result.by_episode(controller).select("return", "lock_time").rows()


def test_commands_in_the_sensors_frame_need_the_action_map():
    world, anchor = ll.make_world("torus:9x9", goal=(2, 3)), ll.Probe()
    shifts = ll.Maps.linear(TURNS, period=9, actions=TURNED_ACTIONS, commands="sensor")
    result = ll.rollout(world, anchor, shifts=shifts, true_shift=1, episodes=50, rng=0).controllers
    assert result["localizer"].regret == 0 < 300 < result["uncorrected"].regret


@pytest.mark.parametrize(
    ("space", "position", "offsets", "shifted"),
    [
        (spaces.Box(0, 255, (2,), np.uint8), [1], [0, -0.5], spaces.Box(np.array([0, -0.5]), 255, (2,), np.float64)),
        (spaces.Box(0, 255, (1,), np.uint8), None, [0, 3], spaces.Box(0, 258, (1,), np.int64)),
        (spaces.Box(-1, 1, (1,), np.float32), None, [0, 0.25], spaces.Box(-1, 1.25, (1,), np.float32)),
        (spaces.Discrete(5, start=1), None, [0, -3], spaces.Discrete(8, start=-2)),
        (spaces.Discrete(5), None, [0, 0.5], spaces.Box(0, 4.5, (), np.float64)),
        (spaces.MultiDiscrete([3, 4]), [0], [0, -2], spaces.MultiDiscrete([5, 4], start=[-2, 0])),
        (
            spaces.Dict(a=spaces.Dict(b=spaces.Discrete(4)), c=spaces.Text(3)),
            {("a", "b"): None},
            [0, 2],
            spaces.Dict(a=spaces.Dict(b=spaces.Discrete(6)), c=spaces.Text(3)),
        ),
    ],
)
def test_spaces_are_right_before_and_after(space, position, offsets, shifted):
    env, shifts = Sampler(space), ll.Offsets(offsets)
    middle = Shift(env, shifts, ll.Probe(), position=position, true_shift="worst")
    outer = Realign(middle, ll.Localizer(shifts, ll.Probe()))
    assert (middle.observation_space, outer.observation_space) == (shifted, space)
    outer.reset(seed=0)
    assert middle.true_shift == [offsets[1]]
    for _ in range(50):
        assert middle.step(0)[0] in shifted
        corrected = outer.step(0)[0]
        assert corrected in space
        assert data_equivalence(corrected, env.last)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_position_under_two_keys(dtype):
    env = Sampler(
        spaces.Dict(
            {key: spaces.Box(-np.inf, np.inf, (size,), dtype) for key, size in (("pose", 4), ("xy", 2), ("goal", 2))}
        )
    )
    shifts, anchor = ll.ContinuousOffsets([-2, -2], 2), ll.Probe(rate=0.2)
    middle = Shift(env, shifts, anchor, position={"xy": None, "pose": [3, 1]}, true_shift=[1, -2])
    seen = middle.reset(seed=0)[0]
    np.testing.assert_allclose(
        np.concatenate([seen[key] - env.last[key] for key in ("pose", "xy", "goal")]),
        [0, -2, 0, 1, 1, -2, 0, 0],
        atol=1e-6,
    )
    outer = Realign(middle, ll.Localizer(shifts, anchor))
    outer.reset(seed=0)
    steps = [(outer.step(0), env.last) for _ in range(40)]
    for (corrected, *_, info), true in steps[20:]:
        assert data_equivalence(corrected, true)
        assert info.keys() <= {"anchor", "localizer_status"}
    assert {"anchor" in step[-1] for step, _ in steps[20:]} == {True, False}


@MODES
def test_each_belief_resets_with_its_own_episode(mode):
    """Probes come at step 1 in the first two sub-environments, and never in the third."""
    lines = [lambda: Line(2, 5.0, 1), lambda: Line(3, -5.0, 1), lambda: Line(4, 5.0, None)]
    env = VectorRealign(vector_of(lines, mode), ll.Localizer(ll.Offsets([7, 5, -5, 0]), ll.Probe()))

    def check(observation, info, index):
        time, known = info["time"][index], index < 2 and info["time"][index] >= 1
        assert observation[0] == (time if known else time + info["shift"][index] - 7)
        assert info["localizer_status"][index] == ("locked" if known else "searching")

    env.reset(seed=0)
    ends = 0
    for _ in range(14):
        observations, _, ended, _, info = env.step(np.zeros(3, int))
        ends += ended.sum()
        for index in range(3):
            check(observations[index], info, index)
            if mode == "SameStep" and ended[index]:
                check(info["final_obs"][index], info["final_info"], index)
        if mode == "Disabled" and ended.any():
            after, info = env.reset(options={"reset_mask": ended})
            np.testing.assert_array_equal(after[~ended], observations[~ended])
            for index in np.flatnonzero(ended):
                check(after[index], info, index)
    assert ends >= 9


@MODES
def test_wrapping_the_vector_equals_a_vector_of_wrapped(mode):
    shifts, anchor = (
        ll.Maps.linear(TURNS, period=5, actions=TURNED_ACTIONS, commands="sensor"),
        ll.Coordinate(noise=0.5, rate=0.5),
    )

    def unwrapped(length):
        return gym.make("leadline/Torus-v0", shape=(5, 5), slip=0.1, max_episode_steps=length)

    def wrapped(length):
        return Realign(Shift(unwrapped(length), shifts, anchor), ll.Localizer(shifts, anchor))

    inner, outer = (
        vector_of([lambda n=n, make=make: make(n) for n in (2, 3, 7)], mode) for make in (wrapped, unwrapped)
    )
    outer = VectorRealign(VectorShift(outer, shifts, anchor), ll.Localizer(shifts, anchor))
    assert data_equivalence(inner.reset(seed=3), outer.reset(seed=3))
    for actions in np.random.default_rng(0).integers(0, 5, (40, 3)):
        step = inner.step(actions)
        assert data_equivalence(step, outer.step(actions))
        if mode == "Disabled" and step[3].any():
            assert data_equivalence(*(env.reset(options={"reset_mask": step[3].copy()}) for env in (inner, outer)))


@pytest.mark.parametrize(
    ("space", "shifts"),
    [
        (spaces.Box(0, 360, (1,), np.float64), ll.ContinuousOffsets(-180, 180, period=360)),
        (spaces.Box(-180, 180, (1,), np.float64), ll.Offsets([0, 90, 180, 270], period=360)),
    ],
)
def test_headings_are_wrapped_into_the_policys_space(space, shifts):
    inner = Sampler(space)
    env = Realign(Shift(inner, shifts, ll.Probe()), ll.Localizer(shifts, ll.Probe()))
    for seed in range(30):
        np.testing.assert_allclose(env.reset(seed=seed)[0], inner.last)


def test_anchors_that_batching_has_cast():
    class Fixed(Line):
        def step(self, action):
            return *super().step(action)[:4], {"anchor": self.probe_at}

    def statuses(*anchors):
        env = SyncVectorEnv([lambda anchor=anchor: Fixed(9, 1.0, anchor) for anchor in anchors])
        return list(VectorRealign(env, ll.Localizer(ll.Offsets([0, 1]), ll.Probe())).reset()[1]["localizer_status"])

    assert statuses(1.0, None) == statuses(ll.Reading(1), None) == ["locked", "searching"]
    seen, hidden = (np.ma.masked_array([1], mask) for mask in (False, True))
    assert statuses(seen, hidden, np.ma.masked_array([1.0], True)) == ["locked", "searching", "searching"]
    with pytest.raises(ll.InputError, match=r"Reading\(value\)"):
        statuses(True, None)


def test_two_environments_cannot_share_a_localizer():
    localizer = ll.Localizer(ll.Offsets([5, -5]), ll.Probe())
    env = SyncVectorEnv([lambda: Realign(Line(3, 5.0, 1), localizer)] * 2)
    env.reset()
    with pytest.raises(ll.InputError, match="a Localizer of its own"):
        env.step([0, 0])


def test_a_restored_state_takes_effect_at_once():
    env = Realign(Line(9, -5.0, None), ll.Localizer(ll.Offsets([5, -5]), ll.Probe()))
    other = ll.Localizer(ll.Offsets([5, -5]), ll.Probe())
    other.step(0, -5)
    env.reset()
    env.localizer.restore(other.to_dict())
    assert env.step(0)[0] == [1]


@pytest.mark.parametrize(
    ("space", "position", "message"),
    [
        (spaces.Box(0, 1, (4,)), None, r"position=, as in \[0, 1\]"),
        (spaces.Box(0, 1, (4,)), [0, 9], "cannot be"),
        (spaces.Dict(a=spaces.Box(0, 1, (2,))), None, "Say what is shifted"),
        (spaces.Dict(a=spaces.Box(0, 1, (2,))), "b", "no key 'b'"),
        (spaces.Text(3), None, "Cannot shift"),
        (
            spaces.Dict({key: spaces.Box(0, 1, (2,)) for key in ("observation", "achieved_goal", "desired_goal")}),
            None,
            "does not start with",
        ),
    ],
)
def test_unclear_positions(space, position, message):
    with pytest.raises(ll.InputError, match=message):
        Shift(Sampler(space), ll.Offsets.torus(2, 2), position=position).reset(seed=0)


@POINTMAZE
@pytest.mark.parametrize("maze", ["UMaze", "Medium", "Large"])
def test_pointmaze(maze):
    from pointmaze import compare

    success = compare(maze, episodes=8)
    assert success["no shift"] == success["realigned"] == 1
    assert success["uncorrected"] <= 0.7


@POINTMAZE
def test_pointmaze_without_anchors():
    from pointmaze_no_anchors import compare

    success = compare("UMaze", episodes=8, steps=8000)
    assert success["map"] == 1
    assert success["prior"] >= success["uncorrected"] + 0.2
