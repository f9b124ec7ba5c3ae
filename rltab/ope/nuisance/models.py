"""Models of an outcome given the action, and of the action: a linear start, then boosted trees.

The trees are scikit-learn's histogram boosting. They stop early on held-back units, and count only
as far as those units bear them out.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Mask
from rltab.core.errors import InputError
from rltab.ope.nuisance.design import Bytes, Design
from rltab.ope.nuisance.linear import Linear, fit_each, fit_linear
from rltab.ope.nuisance.screening import screen

LEAST_BOOSTED = 200  # rows, below which trees find nothing that a line does not
BOOSTING = {
    "learning_rate": 0.25,
    "max_iter": 150,
    "min_samples_leaf": 20,
    "l2_regularization": 5.0,
    "early_stopping": True,
    "n_iter_no_change": 4,
    "random_state": 0,
}
LEAST_WEIGHT = 0.25  # below which the trees are not worth the time that they take to predict
LEAST_PROGRESS = 1e-3  # of the loss, over `n_iter_no_change` trees
# An action is forbidden in a leaf of so many rows that never take it, if the smooth models expected
# it so many times.
LEAST_BANNED, MISSED, BAN_ROWS = 30, 2.5, 3000
MOST_BOOSTED_ACTIONS = 12  # a classifier grows a tree for each


class Examples(NamedTuple):
    """Rows to learn from. Those `held` back only say when to stop."""

    codes: Bytes
    action: Codes
    held: Mask

    def take(self, rows: Any) -> Examples:
        return Examples(self.codes[:, rows], self.action[rows], self.held[rows])

    @property
    def can_boost(self) -> bool:
        held = int(self.held.sum())
        return len(self.held) >= LEAST_BOOSTED and 10 <= held <= len(self.held) / 2


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep BLAS and OpenMP to one thread, so that no sum depends on how many there are."""
    with _thread_pools().limit(limits=1):
        yield


@contextmanager
def warnings_held() -> Iterator[None]:
    """Pass on the warnings of threads that run scikit-learn, once they are done.

    It swaps the process's warning filters as it works. Threads can leave them muddled, and it then
    warns of that.
    """
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    for message in {str(each.message): each.message for each in caught}.values():
        if "sklearn.utils.parallel" not in str(message):
            warnings.warn(message, stacklevel=3)


@cache
def _thread_pools() -> Any:
    import sklearn.ensemble  # noqa: F401  (which loads the OpenMP that is to be limited)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@dataclass(frozen=True)
class OutcomeModel:
    """E[y | columns, action] = the linear model + `weight` × the trees, held within `bounds`."""

    design: Design
    linear: Linear
    bounds: tuple[float, float]
    trees: Any = None
    weight: float = 0.0
    used: Counts | None = None  # the columns that the trees read

    @classmethod
    def fit(cls, design: Design, rows: Examples, y: Floats, n_actions: int) -> OutcomeModel:
        from sklearn.ensemble import HistGradientBoostingRegressor

        def straight(design: Design) -> tuple[OutcomeModel, Floats]:
            linear = fit_linear(design.matrix(rows.codes), y, rows.action, n_actions)
            model = cls(design, linear, (y.min(), y.max()))
            return model, y - model.predict(rows.codes)[np.arange(len(y)), rows.action]

        model, residual = straight(design)
        if not rows.can_boost or residual.std() <= 1e-9 * y.std():
            return model
        by_action = residual[:, None] * (_indicators(rows.action) - 0.5)[:, 1:]
        richer, used = screen(design, rows.codes, np.column_stack((residual, by_action)))
        if richer is not design:
            model, residual = straight(richer)
        if not len(used) or (scale := residual.std()) <= 1e-9 * y.std():
            return model
        held, residual = rows.held, residual / scale
        x = _table(rows.codes[used], rows.action[:, None])
        trees = HistGradientBoostingRegressor(**_settings(design, used, len(y), [n_actions > 4]))
        trees.fit(x[~held], residual[~held], X_val=x[held], y_val=residual[held])
        found = trees.predict(x[held])
        weight = min(found @ residual[held] / max(found @ found, 1e-300), 1.0)
        boosted = replace(model, trees=trees, weight=weight * scale, used=used)
        return boosted if weight > LEAST_WEIGHT else model

    def predict(self, codes: Bytes) -> Floats:
        """Return (rows, actions)."""
        values = self.linear.intercepts + self.design.combine(codes, self.linear.slopes)
        if self.trees is not None:
            x = _table(codes[self.used], np.zeros((codes.shape[1], 1)))
            for action in range(values.shape[1]):
                x[:, -1] = action
                values[:, action] += self.weight * self.trees.predict(x)
        return values.clip(*self.bounds)


@dataclass(frozen=True)
class OwnModel:
    """A user's regressor, fitted to each action's rows. A rare action gets the mean outcome."""

    design: Design
    fitted: list[Any]
    mean: float

    @classmethod
    def fit(cls, model: Any, design: Design, rows: Examples, y: Floats, n_actions: int) -> OwnModel:
        from sklearn.base import clone

        design, fitted = Design.of(design.codings, curved=False), []
        x = design.matrix(rows.codes).T
        for action in range(n_actions):
            own, copy = rows.action == action, None
            if np.count_nonzero(own) >= 10 and x.size:
                (copy := clone(model, safe=False)).fit(x[own], y[own])
            fitted.append(copy)
        return cls(design, fitted, float(y.mean()))

    def predict(self, codes: Bytes) -> Floats:
        x = self.design.matrix(codes).T
        values = np.full((len(x), len(self.fitted)), self.mean)
        for action, model in enumerate(self.fitted):
            if model is not None:
                values[:, action] = np.ravel(model.predict(x))
        if not np.isfinite(values).all():
            raise InputError("the given model predicts something that is not a finite number")
        return values


@dataclass(frozen=True)
class PropensityModel:
    """P(action | columns): a logistic model on a few linear scores, blended with boosted trees."""

    design: Design
    shares: Floats
    linear: Linear | None = None
    logistic: Any = None
    trees: Any = None
    weight: float = 0.0
    used: Counts | None = None
    bans: tuple[Any, Mask] | None = None  # a tree, and by node the actions never taken there

    @classmethod
    def fit(cls, design: Design, rows: Examples, n_actions: int) -> PropensityModel:
        """Fit the smooth models, and then look for rules that forbid an action.

        Those models only creep towards a chance of 0, and would take the action for rare.
        """
        from sklearn.tree import DecisionTreeClassifier

        model = cls._smooth(design, rows, n_actions)
        rows = rows.take(slice(None, None, -(-len(rows.action) // BAN_ROWS)))
        chances, x = model.predict(rows.codes), rows.codes.T
        if not (chances < model.shares / 2).any():
            return model
        tree = DecisionTreeClassifier(
            criterion="entropy", min_samples_leaf=LEAST_BANNED, max_leaf_nodes=8, random_state=0
        )
        node, nodes = tree.fit(x, rows.action).apply(x), tree.tree_.node_count
        taken, expected = np.zeros((2, nodes, n_actions))
        np.add.at(taken, (node, rows.action), 1)
        np.add.at(expected, node, chances)
        usual = taken.sum(axis=1, keepdims=True) * model.shares
        banned = (taken == 0) & (expected >= MISSED) & (usual >= 5 * MISSED)
        return replace(model, bans=(tree, banned)) if banned.any() else model

    @classmethod
    def _logistic(cls, design: Design, rows: Examples, n_actions: int) -> PropensityModel:
        from sklearn.linear_model import LogisticRegression

        model = cls(design, np.bincount(rows.action, minlength=n_actions) / len(rows.action))
        if len(taken := np.flatnonzero(model.shares)) < 2:
            return model
        scored = taken[1:] if len(taken) == 2 else taken
        linear = fit_each(design.matrix(rows.codes), 1.0 * (rows.action[:, None] == scored))
        if not len(varied := np.flatnonzero(linear.slopes.any(axis=1))):
            return model
        shares = model.shares[scored[varied]]  # by which a chance's slope becomes a logit's
        slopes = linear.slopes[varied] / (shares * (1 - shares))[:, None]
        model = replace(model, linear=Linear(np.zeros(len(varied)), slopes))
        logistic = LogisticRegression(C=10, max_iter=1000)
        return replace(model, logistic=logistic.fit(model._scores(rows.codes), rows.action))

    @classmethod
    def _smooth(cls, design: Design, rows: Examples, n_actions: int) -> PropensityModel:
        from sklearn.ensemble import HistGradientBoostingClassifier

        model, action = cls._logistic(design, rows, n_actions), rows.action
        seen = np.bincount(action[~rows.held], minlength=n_actions) > 0
        held = rows.held & seen[action]
        if not (rows.can_boost and 1 < seen.sum() <= MOST_BOOSTED_ACTIONS and held.any()):
            return model
        surprises = (action[:, None] == np.arange(n_actions)) - model.predict(rows.codes)
        richer, used = screen(design, rows.codes, surprises[:, np.flatnonzero(seen)[1:]])
        if richer is not design:
            model = cls._logistic(richer, rows, n_actions)
        if not len(used):
            return model
        x, kept = _table(rows.codes[used], scores := model._scores(rows.codes)), ~rows.held
        settings = _settings(design, used, len(action), [False] * scores.shape[1])
        trees = HistGradientBoostingClassifier(**settings | {"l2_regularization": 1.0})
        trees.fit(x[kept], action[kept], X_val=x[held], y_val=action[held])
        boosted, weights = replace(model, trees=trees, weight=1.0, used=used), np.linspace(0, 1, 5)
        plain, rich = (
            each.predict(rows.codes[:, held])[np.arange(held.sum()), action[held]]
            for each in (model, boosted)
        )
        fits = [np.log(plain + weight * (rich - plain) + 1e-6).sum() for weight in weights]
        if max(fits) < fits[0] + 2:  # as much as luck often gives
            return model
        return replace(boosted, weight=float(weights[np.argmax(fits)]))

    def _scores(self, codes: Bytes) -> Floats:
        if self.linear is None:
            return np.zeros((codes.shape[1], 0))
        return self.design.combine(codes, self.linear.slopes)

    def predict(self, codes: Bytes) -> Floats:
        """Return (rows, actions)."""
        chances, scores = np.tile(self.shares, (codes.shape[1], 1)), self._scores(codes)
        if self.logistic is not None:
            chances[:, self.logistic.classes_] = self.logistic.predict_proba(scores)
        if self.trees is not None:
            chances *= 1 - self.weight
            boosted = self.trees.predict_proba(_table(codes[self.used], scores))
            chances[:, self.trees.classes_] += self.weight * boosted
        if self.bans is not None:
            tree, banned = self.bans
            chances = np.where(banned[tree.apply(codes.T)], 0.0, chances)
            chances /= chances.sum(axis=1, keepdims=True).clip(1e-300)
        return chances


def _indicators(action: Codes) -> Floats:
    """Mark each row's action, for the four commonest."""
    counts = np.bincount(action)
    commonest = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), 4)]
    return 1.0 * (action[:, None] == commonest)


def _table(codes: Bytes, more: Any) -> Floats:
    """Return rows for the trees. A gap is a code below all others, which one split sets apart."""
    table = np.empty((codes.shape[1], len(codes) + more.shape[1]))
    table[:, : len(codes)], table[:, len(codes) :] = codes.T, more
    return table


def _settings(
    design: Design, used: Counts, rows: int, more_categories: list[bool]
) -> dict[str, Any]:
    # The library recodes categories slowly, and a few are as well split in the order they have.
    categories = [each.edges is None and len(each.shares) > 6 for each in design.codings]
    categories = [categories[column] for column in used] + more_categories
    return BOOSTING | {
        "max_leaf_nodes": int(np.clip(np.sqrt(rows) / 5, 6, 24)),
        "tol": LEAST_PROGRESS,
        "categorical_features": categories if any(categories) else None,
    }
