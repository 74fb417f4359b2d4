import math
from statistics import NormalDist

import numpy as np
import pytest
from chaos._core.base import draws
from support import variant

from chaos._workloads.generate import generate


def test_the_mixer_gives_the_published_outputs_of_splitmix64():
    outputs = [draws.mixed((1234567 + step * 0x9E3779B97F4A7C15) % 2**64) for step in range(1, 6)]
    assert outputs == [
        6457827717110365317,
        3203168211198807973,
        9817491932198370423,
        4593380528125082431,
        16408922859458223821,
    ]


def test_neighbouring_keys_are_uncorrelated():
    def series(seed=0, name="a", shift=0, attempt=0, index=0):
        stream = draws.stream_key(seed, name)
        return [draws.uniform(stream, entity + shift, attempt, index) for entity in range(10_000)]

    others = [series(seed=1), series(name="b"), series(shift=1), series(attempt=1), series(index=1)]
    assert np.abs(np.corrcoef([series(), *others]) - np.eye(6)).max() < 0.04


def workload(seed=0, **table):
    return generate(variant("batch", workload=table).plan.recipe, seed)


@pytest.mark.parametrize(
    ("table", "cdf"),
    [
        ({"dist": "exponential", "mean": 2}, lambda x: 1 - math.exp(-x / 2)),
        ({"dist": "uniform", "min": 1, "max": 3}, lambda x: (x - 1) / 2),
        (
            {"dist": "lognormal", "median": 2, "sigma": 0.5},
            lambda x: NormalDist(math.log(2), 0.5).cdf(math.log(x)),
        ),
        (
            {"dist": "lognormal", "mean": 2, "sigma": 1},
            lambda x: NormalDist(math.log(2) - 0.5).cdf(math.log(x)),
        ),
        ({"dist": "weibull", "scale": 2, "shape": 0.7}, lambda x: 1 - math.exp(-((x / 2) ** 0.7))),
        ({"dist": "weibull", "mean": 2, "shape": 0.5}, lambda x: 1 - math.exp(-math.sqrt(x))),
        ({"dist": "pareto", "min": 2, "shape": 1.5}, lambda x: 1 - (2 / x) ** 1.5),
        ({"dist": "pareto", "mean": 3, "shape": 3}, lambda x: 1 - (2 / x) ** 3),
    ],
    ids=lambda value: value["dist"] if isinstance(value, dict) else "",
)
def test_distributions_pass_kolmogorov_smirnov(table, cdf):
    count = 20_000
    values = np.sort(workload(items=count, duration=table).duration_ns) / 1e9
    distance = np.abs([cdf(value) for value in values] - np.arange(count) / count).max()
    assert distance < 1.95 / math.sqrt(count)  # the 0.1% level


def test_the_exponential_is_right_in_every_strip_and_in_the_tail():
    count, edges = 4_000_000, np.append(np.linspace(0, 11, 1101), np.inf)
    values = np.divide(workload(items=count, duration={"dist": "exponential", "mean": 1}).duration_ns, 1e9)
    expected = -count * np.diff(np.exp(-edges))
    chi_squared = ((np.histogram(values, edges)[0] - expected) ** 2 / expected).sum()
    assert abs(chi_squared - 1100) < 4 * math.sqrt(2 * 1100)


def test_every_set_of_parents_is_as_likely():
    made = workload(items=60_006, graph={"shape": "layers", "width": 6, "parents": 3})
    sets = np.unique((1 << np.reshape(made.parents, (-1, 3)) % 6).sum(axis=1), return_counts=True)[1]
    assert sets == pytest.approx([3000] * math.comb(6, 3), abs=4 * math.sqrt(3000))


def test_whole_sizes_are_uniform_to_their_ends():
    sizes = workload(items=30_000, size={"dist": "uniform", "min": 1, "max": 3}).size
    assert np.bincount(sizes)[1:] == pytest.approx([10_000] * 3, rel=0.04)


def test_a_shorter_workload_is_the_start_of_a_longer_one():
    table = {
        "arrival": {"dist": "exponential", "mean": 1},
        "graph": {"shape": "layers", "width": 7, "parents": 3},
    }
    short, long = workload(items=50, **table), workload(items=80, **table)
    for column in ("duration_ns", "submit_ns", "parents"):
        assert (
            getattr(short, column).tolist() == getattr(long, column)[: len(getattr(short, column))].tolist()
        )


def test_layers_have_distinct_parents_in_the_layer_before():
    made = workload(items=100, graph={"shape": "layers", "width": 7, "parents": 3})
    for item in range(100):
        parents = made.parents[made.parent_offsets[item] : made.parent_offsets[item + 1]]
        assert len(set(parents)) == len(parents) == (3 if item >= 7 else 0)
        assert all(parent // 7 == item // 7 - 1 for parent in parents)
