"""Complete algorithm definitions, which draw every hyperparameter and so need no tuning.

They are those of Jordan, Chandak, Cohen, Zhang and Thomas (ICML 2020).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from numpy.random import Generator

from rltab.core import checks
from rltab.envs.instances import ContinuousStates, Instance
from rltab.online.actor_critic import ActorCritic, NaturalActorCritic
from rltab.online.control import ExpectedSarsa, QLambda, QLearning, Sarsa
from rltab.online.fourier import Fourier
from rltab.online.learner import PARL2, Learner
from rltab.online.ppo import PPO
from rltab.online.safe import SafeMonteCarlo, SafeSarsa
from rltab.online.textbook import DoubleQLearning, DynaQ, MonteCarlo

MOST_ORDER, MOST_COUPLED_FEATURES = 9, 10_000

LEARNERS: dict[str, type[Learner]] = {
    "q-learning": QLearning,
    "expected-sarsa": ExpectedSarsa,
    "sarsa": Sarsa,
    "qlambda": QLambda,
    "double-q": DoubleQLearning,
    "dyna-q": DynaQ,
    "monte-carlo": MonteCarlo,
    "ac": ActorCritic,
    "nactd": NaturalActorCritic,
    "ppo": PPO,
    "safe-mc": SafeMonteCarlo,
    "safe-sarsa": SafeSarsa,
}


@dataclass(frozen=True)
class Definition:
    """A name, and a function that draws a learner from an environment and a generator.

    On tables, it is the same as the definition that `table_twin` names.
    """

    name: str
    draw: Callable[[Instance, Generator], Learner]
    table_twin: str | None = None

    def stream(self, instance: Instance) -> str:
        """Return the name that seeds its trials on an environment."""
        is_continuous = isinstance(instance, ContinuousStates)
        return self.name if is_continuous else self.table_twin or self.name


class _Draws:
    """The draws for one trial."""

    def __init__(self, instance: Instance, rng: Generator) -> None:
        self.random = rng.random
        self.common: dict[str, Any] = {"gamma": 1 - self.log_uniform(1e-4, 0.05)}
        self.common["lam"] = self.random()
        self.n_features = self.n_actions = 0
        if isinstance(instance, ContinuousStates):
            inputs, orders = len(instance.dynamics.low), range(MOST_ORDER + 1)
            most = max(d for d in orders if (d + 1) ** inputs <= MOST_COUPLED_FEATURES)
            basis = self.common["basis"] = Fourier(self.whole(0, most), self.whole(1, MOST_ORDER))
            self.n_features, self.n_actions = basis.size(inputs), instance.dynamics.n_actions

    def whole(self, least: int, most: int) -> int:
        return least + int(self.random() * (most - least + 1))

    def log_uniform(self, least: float, most: float) -> float:
        return least * math.exp(self.random() * math.log(most / least))

    def step(self, form: str = "normal", *, of_policy: bool = False) -> Any:
        if form == PARL2 and not of_policy:
            return PARL2
        if not self.n_features:
            return self.log_uniform(1e-3, 0.1)
        if form == "normal":
            return self.log_uniform(1e-6, 1e-3)
        return self.log_uniform(1e-3, 1) / (self.n_features * (self.n_actions if of_policy else 1))

    def control(self, form: str) -> dict[str, Any]:
        return {"epsilon": 0.1 * self.random(), "alpha": self.step(form)}

    def one_step(self, form: str) -> dict[str, Any]:
        return self.control(form) | {"lam": 0.0}

    def actor_critic(self, form: str) -> dict[str, Any]:
        return {"critic_alpha": self.step(form), "alpha": self.step(form, of_policy=True)}

    def natural(self, form: str) -> dict[str, Any]:
        return self.actor_critic(form) | {"advantage_alpha": self.step(form)}

    def ppo(self, form: str) -> dict[str, Any]:
        return {
            "alpha": self.step(form),
            "clip": 0.1 + 0.2 * self.random(),
            "entropy": self.log_uniform(1e-8, 1e-2),
            "rollout": round(self.log_uniform(64, 256)),
            "epochs": self.whole(1, 10),
            "batch": round(self.log_uniform(16, 64)),
        }


_Recipe = tuple[type[Learner], Callable[[_Draws, str], dict[str, Any]], str]
_PUBLISHED: dict[str, _Recipe] = {
    "sarsa-normal": (Sarsa, _Draws.control, "normal"),
    "sarsa-scaled": (Sarsa, _Draws.control, "scaled"),
    "sarsa-parl2": (Sarsa, _Draws.control, PARL2),
    "qlambda-normal": (QLambda, _Draws.control, "normal"),
    "qlambda-scaled": (QLambda, _Draws.control, "scaled"),
    "q-parl2": (QLambda, _Draws.control, PARL2),
    "ac-normal": (ActorCritic, _Draws.actor_critic, "normal"),
    "ac-scaled": (ActorCritic, _Draws.actor_critic, "scaled"),
    "ac-parl2": (ActorCritic, _Draws.actor_critic, PARL2),
    "nactd": (NaturalActorCritic, _Draws.natural, "normal"),
    "ppo": (PPO, _Draws.ppo, "normal"),
}
_RECIPES = _PUBLISHED | {
    "q-learning": (QLearning, _Draws.one_step, "scaled"),
    "expected-sarsa": (ExpectedSarsa, _Draws.one_step, "scaled"),
}
DEFINED = tuple(_RECIPES | LEARNERS)

# The settings by which a suite departs from the textbook, wherever a learner has them.
SUITES: dict[str, dict[str, Any]] = {
    "jordan2020": {
        "after_exploring": "keep",
        "time_out": "end",
        "ties": "first",
        "logit_limit": 32,
    },
}


def _draw(recipe: _Recipe, fixed: dict[str, Any], instance: Instance, rng: Generator) -> Learner:
    kind, draw_own, form = recipe
    draws = _Draws(instance, rng)
    return kind(**draws.common | draw_own(draws, form) | fixed)


def _same(learner: Learner, instance: Instance, rng: Generator) -> Learner:
    return learner


def definition(name: str, suite: str | None = None, **fixed: Any) -> Definition:
    """Return a definition by name, with any settings that are `fixed` and so not drawn.

    A learner with no recipe, such as "sarsa" or a safe one, draws nothing.

    LU is log-uniform, F is the number of features and A the number of actions. Every published
    definition draws 1 - gamma from LU(1e-4, 0.05) and lam from U(0, 1). The ε-greedy ones draw
    epsilon from U(0, 0.1). For continuous states they draw `order` from 0 to 9, up to 10,000
    features, and `axis_order` from 1 to 9.

    On a table, step sizes are LU(1e-3, 0.1). With features, those of the "-normal" forms, "nactd"
    and "ppo" are LU(1e-6, 1e-3). Those of the "-scaled" forms are LU(1e-3, 1) / F, and a policy's
    is also divided by A. The "-parl2" forms adapt theirs, but draw a policy's as "-scaled" does.
    "q-learning" and "expected-sarsa" draw as "-scaled" does, with lam = 0.

    PPO also draws `clip` from U(0.1, 0.3), `entropy` from LU(1e-8, 0.01), `rollout` from LU(64,
    256), `epochs` from 1 to 10 and `batch` from LU(16, 64).
    """
    checks.check_choice("an algorithm", name, DEFINED)
    usual = (_RECIPES[name][0] if name in _RECIPES else LEARNERS[name])()
    if suite is not None:
        published = SUITES[checks.check_choice("suite", suite, tuple(SUITES))]
        fixed = {key: value for key, value in published.items() if hasattr(usual, key)} | fixed
    checked = usual.with_settings(fixed)
    if name not in _RECIPES:
        return Definition(name, partial(_same, checked))
    twin = name.replace("-scaled", "-normal") if name.endswith("-scaled") else None
    return Definition(name, partial(_draw, _RECIPES[name], fixed), twin)


def definitions(suite: str | None = None) -> dict[str, Definition]:
    """Return the eleven published definitions: as in the textbook, or as a suite has them."""
    return {name: definition(name, suite) for name in _PUBLISHED}
