import numpy as np
import pytest

from forkpoint.base.errors import ForkpointError
from forkpoint.regions import count_neighbours
from forkpoint.regions.kernel import learn_kernel
from forkpoint.regions.neighbours import NeighbourIndex
from forkpoint.regions.paper.choices import Choices
from forkpoint.regions.paper.nearest import nearest


def slow_counts(points, actions, stays, radius):
    counts = np.zeros((len(points), actions.max() + 1), int)
    for row, point in enumerate(points):
        near = (((points - point) ** 2).sum(axis=1) <= radius**2) & (stays != stays[row])
        for action in range(counts.shape[1]):
            counts[row, action] = len(set(stays[near & (actions == action)]))
    return counts


@pytest.mark.parametrize(
    ("rows", "width", "radius"), [(1, 1, 1), (63, 2, 0), (65, 3, 1), (700, 8, 4), (2500, 3, 2), (200, 2, 99)]
)
@pytest.mark.parametrize("on_a_grid", [False, True])
def test_counts_equal_the_slow_twin_even_on_the_edge_of_the_radius(rows, width, radius, on_a_grid):
    random = np.random.default_rng(rows)
    points = random.normal(scale=2, size=(rows, width))
    points = points.round() if on_a_grid else points
    actions, stays = random.integers(3, size=rows), random.integers(rows // 5 + 1, size=rows)
    np.testing.assert_array_equal(
        count_neighbours(points, actions, stays, radius), slow_counts(points, actions, stays, radius)
    )


def test_labels_may_be_text_and_a_row_never_counts_its_own_stay():
    counts = count_neighbours([[0], [0], [0], [0]], ["b", "a", "a", "a"], ["x", "x", "y", "y"], 1)
    assert counts.tolist() == [[1, 0], [1, 0], [1, 1], [1, 1]]


def test_missing_coordinates_are_refused():
    with pytest.raises(ForkpointError, match="finite"):
        count_neighbours([[np.nan]], [0], [0], 1)


def test_the_kernel_weighs_the_features_that_decide_the_action():
    points = np.random.default_rng(0).normal(size=(4000, 6))
    weights = learn_kernel(points, (points[:, 0] * points[:, 1] > 0).astype(int), seed=0)
    assert weights[:2].min() > 5 * weights[2:].max()


@pytest.mark.parametrize(("rows", "width"), [(5, 1), (70, 3), (3000, 20)])
def test_the_nearest_rows_are_those_of_a_full_search(rows, width):
    random = np.random.default_rng(rows)
    points, asked = (random.normal(size=(count, width)).round(1) for count in (rows, 200))
    asked[0] = 1e30
    found = nearest(NeighbourIndex(points, np.zeros(rows, int), np.arange(rows), 1), asked, 5)
    distances = ((asked[:, None] - points) ** 2).sum(axis=2)
    np.testing.assert_allclose(np.take_along_axis(distances, found, 1), np.sort(distances)[:, :5])
    assert all(len(set(it)) == 5 for it in found)


@pytest.mark.parametrize("radius", [0.1, 0.6, 9])
def test_a_thinned_first_count_changes_no_decision_point(radius):
    random = np.random.default_rng(0)
    points, action, stay = (
        random.normal(size=(3000, 2)),
        random.choice(3, 3000, p=[0.7, 0.2, 0.1]),
        np.arange(3000) // 3,
    )
    expected = (NeighbourIndex(points, action, stay, 3).count(points, radius) >= 3).sum(axis=1) >= 2
    assert (Choices(points, action, stay).faced(points, radius, 3) == expected).all()
