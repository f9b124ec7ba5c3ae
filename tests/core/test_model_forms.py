"""The layouts that people hold models in, and the misreads that must not pass."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from numpy.testing import assert_allclose

import rltab
from rltab import MDP, EstimatedMDP, InputError, solve
from tests.planning.references import best_value, dense_model, seeds

# MDPtoolbox's forest: wait or cut, with a fire in one year of ten.
FOREST = np.array([[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3])
TIMBER = np.array([[0, 0], [0, 1], [4, 2]])
BY_OUTCOME = np.repeat(TIMBER.T[:, :, None], 3, axis=2)


@pytest.mark.parametrize(
    "R", [TIMBER, sp.csr_array(TIMBER), BY_OUTCOME, list(map(sp.csr_array, BY_OUTCOME))]
)
@pytest.mark.parametrize(
    "P", [FOREST, list(FOREST), list(map(sp.csr_matrix, FOREST)), sp.csr_array(np.vstack(FOREST))]
)
def test_the_forest_has_its_published_values(P, R):
    assert_allclose(solve(MDP.from_actions(P, R), gamma=0.9).V, [26.244, 29.484, 33.484])


@pytest.mark.parametrize(
    "P", [FOREST, list(FOREST), list(map(sp.csr_array, FOREST)), [np.eye(2)] * 2]
)
def test_a_matrix_for_each_action_is_pointed_to_from_actions(P):
    with pytest.raises(InputError, match="from_actions"):
        MDP(P, TIMBER)


@given(seeds)
def test_every_way_to_leave_a_pair_out_is_the_same_model(seed):
    P, R = dense_model(seed, endings=False, most_states=5)
    rng = np.random.default_rng(seed)
    allowed = rng.random(R.shape) < 0.6
    allowed[:, -1] = True
    expected = best_value(P, np.where(allowed, R, -1e6), 0.9)
    s, a = rng.permutation(np.argwhere(allowed)).T
    ordered = np.nonzero(allowed)

    def step(state, action):
        return [(p, t, R[state, action]) for t, p in enumerate(P[state, action])]

    forms = [
        MDP(P, np.where(allowed, R, -np.inf)),
        MDP(P, np.where(allowed, -R, np.inf), minimise=True),
        MDP(P, np.broadcast_to(np.where(allowed, R, -np.inf)[..., None], P.shape)),
        MDP(P * allowed[..., None], sp.csr_array(R), empty_rows="unavailable"),
        MDP.from_pairs(s, a, P[s, a], R[s, a]),
        MDP.from_pairs(*ordered, sp.csr_array(P[ordered]), R[ordered]),
        MDP.from_function(
            step, actions=lambda state: np.flatnonzero(allowed[state]), start=range(len(P))
        ),
    ]
    for mdp in forms:
        found = solve(mdp, gamma=0.9)
        assert_allclose(found.V, expected, atol=1e-6)
        assert allowed[range(len(P)), [found.policy(state) for state in range(len(P))]].all()
    for mdp in forms[:-1]:
        assert_allclose(mdp.to_dense(), P * allowed[..., None])
        assert (np.isfinite(solve(mdp, gamma=0.9).Q) == allowed).all()
    assert solve(forms[1], gamma=0.9).start_value == pytest.approx(-expected.mean(), abs=1e-6)


def test_pairs_that_are_not_available_do_not_count_towards_the_limit():
    """28,000 states and 4,000 actions, of which each state has two: stay at 1, or move on at 0."""
    state = np.repeat(np.arange(28_000), 2)
    stays = np.arange(len(state)) % 2
    P = sp.csr_array((np.ones(len(state)), (np.arange(len(state)), (state + 1 - stays) % 28_000)))
    mdp = MDP.from_pairs(state, state % 3999 + stays, P, stays)
    found = solve(mdp, gamma=0.9)
    assert (mdp.n_actions, found.policy(3998), len(mdp.to_frame())) == (4000, 3999, 56_000)
    assert_allclose(found.V, 10)


@pytest.mark.parametrize("zeros", [False, True])
def test_a_model_built_on_threads_is_the_one_given(zeros):
    rng = np.random.default_rng(0)
    P = rng.random((300, 8, 300)) * (rng.random((300, 8, 300)) > 0.2 * zeros)
    P /= P.sum(axis=2, keepdims=True)
    for given_P in (P, sp.csr_array(P.reshape(-1, 300))):
        assert_allclose(MDP(given_P, P[..., 0]).to_dense(), P, rtol=1e-14)
    P[-1, -1, -1] = -0.1
    with pytest.raises(InputError, match="state 299, action 7, next state 299"):
        MDP(P, P[..., 0])


@pytest.mark.parametrize("row", [[0.333] * 3, [0.33] * 3, [0.14] * 7, [0.5, 0.49999]])
def test_a_row_just_short_of_one_must_be_declared(row):
    P, R = np.tile(row, (len(row), 1, 1)), np.ones((len(row), 1))
    with pytest.raises(InputError, match=r"state 0, action 0 sum to .* just short"):
        MDP(P, R)
    assert_allclose(solve(MDP(P, R, short_rows="rescale"), gamma=0.9999).V, 10_000)
    ending = solve(MDP(P, R, short_rows="end"), gamma=0.9999)
    assert_allclose(ending.V, 1 / (1 - 0.9999 * sum(row)))


def test_clearly_missing_mass_ends_the_episode_and_is_shown(tmp_path):
    mdp = rltab.load(MDP([[[0.49, 0.49]], [[0, 1]]], [[1], [0]]).save(tmp_path / "model"))
    assert "missing mass ends the episode in 1 row" in repr(mdp)
    assert solve(mdp, gamma=1).V[0] == pytest.approx(1 / 0.51)


def test_an_empty_row_is_no_free_exit():
    P, R = [[[1.0], [0.0]]], [[-1, 0]]
    with pytest.raises(InputError, match="action 1 are all 0"):
        MDP(P, R)
    assert pytest.approx([-10]) == solve(MDP(P, R, empty_rows="unavailable"), gamma=0.9).V
    assert pytest.approx([0]) == solve(MDP(P, R, empty_rows="end"), gamma=0.9).V


def test_start_and_terminal_are_labels_where_they_can_be():
    def model(labels, **settings):
        mdp = MDP(np.full((3, 1, 3), 1 / 3), np.ones((3, 1)), state_labels=labels, **settings)
        return mdp.start.argmax(), np.flatnonzero(mdp.terminal).tolist()

    assert model([-1, 0, 1], start=0, terminal=[1]) == (1, [2])
    assert model(["a", "b", "c"], start=1, terminal=["c"]) == (1, [2])
    assert model([(0, 0), (0, 1), (1, 1)], start=(0, 1), terminal=[(1, 1)]) == (1, [2])
    assert model([5, 6, 7], start={5: 0.2, 7: 0.8}, terminal=6) == (2, [1])
    with pytest.raises(InputError, match="terminal names 2, which is not a state"):
        model([-1, 0, 1], terminal=[1, 2])


@pytest.mark.parametrize(
    ("one", "two"), [("a", "b"), (-1, 0), ((0, "x"), (1, "x")), (frozenset([1]), 2.5), ((), (1,))]
)
def test_outcomes_take_labels_of_any_kind(one, two):
    rows = [(one, "go", two, 1, 1, 0), (two, "go", None, 1, 4, 1), (two, "stay", two, 1, 1, 0)]
    *columns, ends = zip(*rows, strict=True)
    found = solve(MDP.from_outcomes(*columns, terminated=ends, start=one), gamma=0.5)
    assert (found.start_value, found.policy(two)) == (pytest.approx(3), "go")


def test_a_function_with_endings_and_a_runaway_one():
    def bet(money, stake):  # bold play is best, and from 2 of 4 wins with one toss
        won, lost = money + stake, money - stake
        return [(0.4, won, won == 4, won == 4), (0.6, lost, 0, lost == 0)]

    mdp = MDP.from_function(bet, actions=lambda m: range(1, min(m, 4 - m) + 1), start=2)
    assert solve(mdp, gamma=1).start_value == pytest.approx(0.4)
    with pytest.raises(InputError, match="past the limit of 100 states"):
        MDP.from_function(lambda s, a: [(1, s + 1, 0)], actions=[0], start=0, max_states=100)
    with pytest.raises(InputError, match=r"step\(0, 'a'\) must list outcomes"):
        MDP.from_function(lambda s, a: (1, s, 0), actions=["a"], start=0)


def test_bad_pairs_are_refused():
    with pytest.raises(InputError, match="state 0, action 1 has two rows"):
        MDP.from_pairs([0, 0], [1, 1], [[1], [1]], [0, 0])
    with pytest.raises(InputError, match="state 1 has no available action"):
        MDP.from_pairs([0], [0], [[0.5, 0.5]], [0])
    with pytest.raises(InputError, match="out of range"):
        MDP.from_pairs([0, 2], [0, 0], np.eye(2), [0, 0])
    broken = sp.csr_array(np.eye(2))
    broken.indices[1] = 7
    with pytest.raises(InputError, match="column index 7 is out of range"):
        MDP(broken, [[0], [0]])


def test_estimates_as_arrays_are_the_counted_model(tmp_path):
    log = rltab.simulate(MDP.from_actions(FOREST, TIMBER), episodes=3, max_steps=8, seed=0)
    counted = rltab.estimate_model(log)
    P = np.where(counted.counts[..., None] > 0, counted.to_dense(), np.nan)
    own = EstimatedMDP.from_arrays(P, counted.R, counts=counted.counts)
    for model in (own, rltab.load(own.save(tmp_path / "model"))):
        assert_allclose(rltab.lcb_vi(model, cb=0.01).Q, rltab.lcb_vi(log, cb=0.01).Q)
    with pytest.raises(InputError, match="from_arrays"):
        EstimatedMDP(P, counted.R)
