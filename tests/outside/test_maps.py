"""Other people's maps: two MovingAI benchmarks and two of nav2's."""

import numpy as np
import pytest
from PIL import Image

import leadline as ll
from leadline.worlds.files.read import read_world


@pytest.mark.parametrize(
    ("name", "shape", "count"),
    [
        ("room-32-32-4.map", (32, 32), 682),
        ("warehouse-10-20-10-2-1.map", (161, 63), 5_699),
        ("depot.yaml", (122, 63), 6_488),
        ("tb3_sandbox.yaml", (23, 22), 261),
    ],
)
def test_sizes(shared, name, shape, count):
    plan = read_world(shared / "data/maps" / name, None)
    assert (plan.open_cells.shape, plan.open_cells.sum(), plan.goal) == (shape, count, None)


# The depot's free_thresh of 0.25 makes the grey 205 free, as it does in nav2. The sandbox's 0.196 does not.
@pytest.mark.parametrize(("name", "origin", "free"), [("depot", 0, (205, 254)), ("tb3_sandbox", -10, (254,))])
@pytest.mark.parametrize("side", [1, 5])
def test_open_cells_are_the_blocks_of_free_pixels(shared, name, origin, free, side):
    plan = read_world(shared / f"data/maps/{name}.yaml", 0.05 * side)
    with Image.open(shared / f"data/maps/{name}.pgm") as image:
        pixels = np.isin(np.asarray(image), free)[::-1].T
    columns, rows = np.array(pixels.shape) // side
    blocks = pixels[: columns * side, : rows * side].reshape(columns, side, rows, side).all(axis=(1, 3))
    cells = plan.metres.cells_at(origin + (np.argwhere(blocks) + 0.5) * 0.05 * side)
    assert sorted(cells.tolist()) == np.argwhere(plan.open_cells).tolist()


@pytest.mark.parametrize("name", ["room-32-32-4.map", "depot.yaml", "tb3_sandbox.yaml"])
def test_walls_identify_the_shift(shared, name):
    audit = ll.audit(shared / "data/maps" / name, None, episodes=50)
    assert (audit.ambiguity, audit.symmetry.found, audit.symmetry.complete) == (1, 1, True)


def test_the_shelves_periods_lead_the_warehouses_near_symmetries(shared):
    world = ll.make_world(shared / "data/maps/warehouse-10-20-10-2-1.map", max_shift=15)
    near = [one.shift for one in ll.audit(world, None, episodes=10).near_symmetries]
    assert {(0, 3), (11, 0)} <= set(near[:3])
    assert all(x % 11 == y % 3 == 0 for x, y in near)
