"""The tree search against brute force, and trees against the rules that they print."""

from itertools import product

import numpy as np
import pytest

from rltab.core.columns import RawColumn
from rltab.core.rules import merged, parse_rule, route, rule_text
from rltab.offline.trees.growing import grow
from rltab.offline.trees.search import best_cut, channels
from rltab.ope.nuisance.design import Coding, Design


def brute_force(bins, scores, depth, penalty, costs, least):
    size = len(scores)
    best = scores.sum(axis=0).max() - penalty * np.sqrt(size) if size >= least else -np.inf
    for column, cut in product(range(len(bins)), range(bins.max(initial=0))) if depth else ():
        left = bins[column] <= cut
        sides = (
            brute_force(bins[:, s], scores[s], depth - 1, penalty, costs, least)
            for s in (left, ~left)
        )
        best = max(best, sum(sides) - costs[column] * np.sqrt(size))
    return best


@pytest.mark.parametrize(("actions", "depth", "penalty"), [(2, 2, 0), (3, 2, 0.3), (4, 1, 0.1)])
def test_the_search_is_exact(actions, depth, penalty):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        bins, scores = rng.integers(0, 6, (4, 90), np.uint8), rng.normal(size=(90, actions))
        costs = np.array([0, 0.1, 0, 0.05])
        gain, column, cut = best_cut(bins, channels(scores), 4, costs, penalty, 4, depth)
        leaf, best = (brute_force(bins, scores, d, penalty, costs, 4) for d in (0, depth))
        assert gain == pytest.approx(best - leaf)
        left = bins[column] <= cut
        sides = [
            brute_force(bins[:, s], scores[s], depth - 1, penalty, costs, 4) for s in (left, ~left)
        ]
        assert sum(sides) - costs[column] * np.sqrt(90) == pytest.approx(best)


def grown(columns, scores, **how):
    design = Design.of([Coding.of(*each) for each in columns.items()])
    codes = design.codes(columns)
    tree = grow(codes, scores, design.codings, **{"penalty": 0.01, "noise": 0.0} | how)
    return tree, codes, list(tree.leaves(design.codings))


def test_look_ahead_finds_columns_that_matter_only_together():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 100, (12, 4000)).astype(float)
    lead = np.where((x[3] >= 50) == (x[9] >= 47), 1.0, -1.0)
    columns = {f"x{j}": RawColumn(values, "state") for j, values in enumerate(x)}
    *_, leaves = grown(columns, np.column_stack((0 * lead, lead)), max_leaves=4)
    assert {(frozenset(map(str, rule)), action) for rule, action in leaves} == {
        (frozenset((a, b)), int(("<" in a) == ("<" in b)))
        for a, b in product(("x3 < 50", "x3 >= 50"), ("x9 < 47", "x9 >= 47"))
    }


@pytest.mark.parametrize("seed", range(8))
def test_printed_rules_act_as_the_tree_does(seed):
    rng, n = np.random.default_rng(seed), 600
    levels = np.array([f"kind {k}" for k in range(60)], object)
    gaps = rng.random((2, n)) < 0.2
    columns = {
        "spend": RawColumn(np.where(gaps[0], np.nan, rng.lognormal(0, 3, n)), "state"),
        "flag": RawColumn(1.0 * (rng.random(n) < 0.5), "state"),
        "many": RawColumn((rng.geometric(0.1, n) % 60).astype(np.int32), "state", levels),
        "few": RawColumn(np.where(gaps[1], -1, rng.integers(0, 4, n)), "state", levels[:4]),
        "only gaps count": RawColumn(np.where(gaps[1] ^ gaps[0], np.nan, 7.0), "state"),
    }
    names = list(columns)[seed % 3 :]
    columns = {name: columns[name] for name in names}
    tree, codes, leaves = grown(columns, rng.normal(size=(n, 3)), max_leaves=24)
    leaves = merged(leaves)
    leaf, lost = route([parse_rule(rule_text(rule)) for rule, _ in leaves], columns, n)
    assert 4 < len(leaves) <= 24
    assert not lost.any()
    assert [leaves[k][1] for k in leaf] == tree.actions(codes).tolist()
