import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rltab import InputError, evaluate_policy, solve
from rltab.envs import CliffWalking, FrozenLake, GridWorld, Maze, from_gymnasium, models

# Map: states, V*(start) at gamma 0.9, 0.99 and 1, P(hole), mean steps, and V* with no slip.
REFERENCE = {
    "small": (95, -1.310895, 53.326506, 71.530741, 0.021669, 25.136, 83),
    "big": (1523, -9.984441, -16.398173, 12.878451, 0.000124, 88.097, 35),
    "readme-holes": (74, -6.417960, 37.975151, 54.797333, 0.102005, 25.802, 85),
    "readme-walls": (63, -5.414824, 46.383948, 68.841055, 0, 32.159, 77),
}


@pytest.mark.parametrize("name", REFERENCE)
def test_reference_values(name):
    states, *values, hole, steps, without_slip = REFERENCE[name]
    env = GridWorld(name)
    assert env.state_count == states
    for gamma, value in zip((0.9, 0.99, 1), values, strict=True):
        solution = solve(env.mdp, gamma=gamma, tol=1e-8)
        assert solution.start_value == pytest.approx(value, abs=1e-6)
    found = env.statistics(solution)
    assert found.endings.get("hole", 0) == pytest.approx(hole, abs=1e-6)
    assert found.mean_length == pytest.approx(steps, abs=1e-3)
    assert solve(GridWorld(name, slip=0).mdp, gamma=1).start_value == pytest.approx(without_slip)


def test_repeating_actions_on_the_big_map():
    solution = solve(GridWorld("big", repeat=4).mdp, gamma=1, tol=1e-8)
    assert solution.start_value == pytest.approx(9.566690, abs=1e-6)


def test_the_dense_arrays_give_the_reference_value_by_plain_iteration():
    env = GridWorld("small")
    assert np.flatnonzero(env.mdp.terminal).tolist() == [10, 20, 42, 44, 59, 91]
    np.testing.assert_allclose(env.P_sas.sum(axis=2), 1)
    V = np.zeros(env.state_count)
    for _ in range(300):
        V = (env.R_sa + 0.9 * env.P_sas @ V).max(axis=1)
    assert V[0] == pytest.approx(-1.310895, abs=1e-6)
    with pytest.raises(InputError, match="sparse"):
        _ = GridWorld(100).P_sas


def test_the_maze_takes_18_steps():
    env = Maze()
    solution = solve(env.mdp, gamma=0.9)
    assert solution.start_value == pytest.approx(-6.664564, abs=1e-6)
    (observation, _), rewards, done = env.reset(), [], False
    while not done:
        observation, reward, done, _, _ = env.step(solution.policy(observation))
        rewards.append(reward)
    assert (len(rewards), sum(rewards), observation.tolist()) == (18, -7, [9, 9])
    assert env.statistics().mean_length == pytest.approx(1383.43, abs=0.005)


@pytest.mark.parametrize("name", ["4x4", "8x8"])
def test_a_lake_mixes_gymnasiums_sure_moves_70_10_10_10(name):
    table = gymnasium.make("FrozenLake-v1", map_name=name, is_slippery=False).unwrapped
    env, letters = FrozenLake(name), table.desc.ravel()
    expected = np.zeros(env.P_sas.shape)
    for state, action, way in np.ndindex(len(letters), 4, 4):
        expected[state, action, table.P[state][way][0][1]] += 0.7 if way == action else 0.1
    np.testing.assert_allclose(env.P_sas, expected)
    frozen = np.isin(letters, [b"S", b"F"])
    np.testing.assert_allclose(env.mdp.start, frozen / frozen.sum())
    pay = np.where(frozen, 0.001, letters == b"G")
    np.testing.assert_allclose(env.R_sa, expected @ pay * frozen[:, None])
    assert FrozenLake(name, random_start=False).mdp.start[0] == 1


def test_the_cliff_is_gymnasiums():
    ours, theirs = models.cliff(), from_gymnasium("CliffWalking-v1").mdp
    walked = np.r_[:37]
    np.testing.assert_array_equal(ours.to_dense()[walked], theirs.to_dense()[walked])
    np.testing.assert_array_equal(ours.R[walked], theirs.R[walked])


@pytest.mark.parametrize(
    ("world", "model"),
    [
        (FrozenLake, models.lake),
        (GridWorld, models.grid),
        (Maze, models.maze),
        (CliffWalking, models.cliff),
    ],
)
def test_an_environment_and_its_generator_agree(world, model):
    assert world().mdp.to_frame().equals(model().to_frame())


@given(st.integers(1, 9), st.integers(2, 9), st.integers(0, 1000))
def test_random_mazes_are_spanning_trees_and_read_back(rows, columns, seed):
    env = Maze.random((rows, columns), seed=seed)
    passages = (env.board.moves() != np.arange(rows * columns)[:, None]).sum() // 2
    assert passages == rows * columns - 1
    assert np.isfinite(solve(env.mdp, gamma=1).V).all()
    assert np.array_equal(Maze(env.text()).board.moves(), env.board.moves())
    assert Maze.random((rows, columns), seed=seed).text() == env.text()


def test_seeds_and_loops_change_a_maze():
    assert Maze.random(8, seed=1).text() != Maze.random(8, seed=2).text()
    assert solve(Maze.random(8, loops=1).mdp, gamma=1).start_value == pytest.approx(10 - 13)


@given(st.integers(2, 12), st.floats(0, 1), st.integers(0, 1000))
def test_a_random_lake_can_be_crossed(side, holes, seed):
    env = FrozenLake.random(side, holes=holes, seed=seed, slip=0, step_reward=0, random_start=False)
    assert solve(env.mdp, gamma=1).start_value == pytest.approx(1)


def test_a_sure_chain_has_its_closed_form():
    V = solve(models.chain(6, slip=0), gamma=0.9).V
    np.testing.assert_allclose(V, 0.9 ** np.arange(5, -1, -1) / 0.1, atol=1e-6)


def test_a_queue_settles_to_a_geometric_law():
    slowest = models.queue(12, 3, arrival=0.1).to_dense()[:, 0]
    settled = np.linalg.matrix_power(slowest, 4096)[0]
    np.testing.assert_allclose(settled[1:] / settled[:-1], (0.1 * 0.8) / (0.2 * 0.9))


def test_a_random_model_has_distinct_successors():
    mdp = models.random_mdp(7, 3, branching=5, ending=0.25, seed=1)
    assert ((mdp.to_dense() > 0).sum(axis=2) == 5).all()
    np.testing.assert_allclose(mdp.to_dense().sum(axis=2), 0.75)


def test_sepsis_has_its_published_survival():

    mdp, clinicians = models.sepsis()
    assert mdp.start @ evaluate_policy(mdp, clinicians, gamma=1) == pytest.approx(0.782, abs=5e-4)


@pytest.mark.parametrize(
    "build", [models.grid, models.lake, models.maze, models.cliff, models.chain]
)
def test_sizes_past_the_limit_are_refused(build):
    with pytest.raises(InputError, match="past the limit"):
        build(10**9)
