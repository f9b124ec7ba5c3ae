import numpy as np
import pytest

import rltab
from rltab.offline.diagnostics.memory import check_memory


def walk(rng, memory, episodes=60, length=20, states=5):
    """A sticky chain that, with chance `memory`, goes back to the state before."""
    path = rng.integers(0, states, (episodes, length + 1))
    for step in range(2, length + 1):
        stays, returns = rng.random((2, episodes)) < [[0.4], [memory]]
        path[stays, step] = path[stays, step - 1]
        path[returns, step] = path[returns, step - 2]
    rows = episodes * length
    return rltab.Log.from_arrays(
        path[:, :-1].ravel(),
        rng.integers(0, 2, rows),
        np.zeros(rows),
        path[:, 1:].ravel(),
        episode=np.arange(rows) // length,
    )


def test_counts_of_a_small_log():
    table = {
        "ep": [1] * 12 + [2, 2, 3],
        "s": ["<a>"] * 12 + ["<a>", "trap", "<a>"],
        "a": ["stay"] * 11 + ["go", "go", "stay", "go"],
        "r": [0] * 11 + [6, 1, 2, 0],
        "sp": ["<a>"] * 11 + ["end", "trap", "trap", "far"],
        "done": [0] * 11 + [1, 0, 0, 0],
    }
    found = rltab.inspect(table)
    assert (found.transitions, found.episodes, found.terminated, found.truncated) == (15, 3, 1, 2)
    assert (found.states, found.states_acted_in, found.terminal_states) == (4, 2, 1)
    assert (found.pairs_seen, found.pairs_possible, found.rare_pairs) == (3, 4, 2)
    assert found.rarest_pairs[0] == {"state": "trap", "action": "stay", "count": 1}
    assert found.trap_states == ["trap"]
    assert (found.mean_return, found.returns["std"], found.returns["max"]) == (3, 3, 6)
    assert rltab.inspect(table, gamma=0).mean_return == pytest.approx(1 / 3)
    assert found.to_frame()["count"].tolist() == [3, 11, 1]
    assert found.previous_state.p_value is None
    assert "<a>" in repr(found)
    assert "<a>" not in found._repr_html_() + rltab.read_log(table)._repr_html_()


@pytest.mark.parametrize("states", [3, 30])
def test_a_markov_log_is_seldom_accused(states):
    rng = np.random.default_rng(states)
    p_values = np.array([check_memory(walk(rng, 0, states=states)).p_value for _ in range(100)])
    assert (p_values <= 0.01).sum() <= 4
    assert p_values.mean() > 0.4  # a half, or more where sparse counts tie


def test_memory_is_found_and_measured():
    rng = np.random.default_rng(0)
    weak, total = check_memory(walk(rng, 0.2)), check_memory(walk(rng, 1))
    assert weak.helps
    assert 0 < weak.gain < 0.2
    assert total.gain == pytest.approx(1)
