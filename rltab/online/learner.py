"""What every learner has: checked settings, and a way to start an agent."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

from rltab.core import checks
from rltab.core.arrays import Floats
from rltab.core.errors import InputError
from rltab.core.settings import choice, number, setting, whole
from rltab.online.acting import Actor, new_actor
from rltab.online.fourier import Fourier
from rltab.online.world import World

PARL2, AVERAGE = "parl2", "1/n"
USUAL_STEP = 0.1


class Agent(NamedTuple):
    """A learner at work. `loop(world, actor, rng, *memory)` plays and learns.

    `tables` names the weights that the result shows, such as "Q" or "V". `finish` is called
    once, when learning is over.
    """

    loop: Callable[..., None]
    actor: Actor
    memory: tuple[Any, ...]
    tables: Mapping[str, Floats]
    finish: Callable[[], None] | None = None


def share(default: float) -> Any:
    return setting(number(0, 1), default)


def count(default: int, least: int = 0) -> Any:
    return setting(whole(least), default)


def one_of(*choices: str) -> Any:
    return setting(choice(*choices), choices[0])


def _positive_or_none(name: str, value: Any) -> float | None:
    return None if value is None else checks.positive(name, value)


def step_size(*rules: str) -> Any:
    """Declare a step size: a number, None for the usual one, or one of some named rules."""

    def check(name: str, value: Any) -> Any:
        if rules and isinstance(value, str):
            return checks.check_choice(f"{name}, unless it is a number,", value, rules)
        return _positive_or_none(name, value)

    return setting(check, None)


def step_in(world: World, given: Any, usual: float = USUAL_STEP) -> float:
    """Return a step size as a number. The usual one shrinks with the number of features."""
    if given is None:
        return usual / world.n_features
    return 1.0 if given in (PARL2, AVERAGE) else given


def _check_basis(name: str, value: Any) -> Fourier:
    if not isinstance(value, Fourier):
        raise InputError(f"{name} must be a Fourier(order), got {value!r}")
    return value


@dataclass(frozen=True, kw_only=True, repr=False)
class Learner:
    """Settings, and `start`. A time-out bootstraps, unless `time_out` is "end".

    `basis` is used only where the state is continuous.
    """

    usual_episodes: ClassVar[int] = 1000

    gamma: float = share(0.99)
    time_out: str = one_of("bootstrap", "end")
    basis: Fourier = field(default=Fourier(), metadata={"check": _check_basis})

    def __post_init__(self) -> None:
        for declared in fields(self):
            given = getattr(self, declared.name)
            if given is not declared.default and (check := declared.metadata.get("check")):
                object.__setattr__(self, declared.name, check(declared.name, given))

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """Return a copy with some settings changed."""
        if unknown := sorted(set(settings) - set(vars(self))):
            raise InputError(
                f"{type(self).__name__} has no setting {unknown[0]}; it has {', '.join(vars(self))}"
            )
        return replace(self, **settings)

    def __repr__(self) -> str:
        changed = (
            f"{declared.name}={given:.4g}" if type(given) is float else f"{declared.name}={given!r}"
            for declared in fields(self)
            if (given := getattr(self, declared.name)) != declared.default
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def settings(self) -> dict[str, Any]:
        """Return the settings as one flat row."""
        row = dict(vars(self))
        basis = row.pop("basis")
        if not row.get("initial_value"):  # so that stored trials that lack it can be added to
            row.pop("initial_value", None)
        return row | vars(basis)

    def start(self, world: World) -> Agent:
        """Return an agent that knows nothing yet."""
        raise NotImplementedError(f"{type(self).__name__} needs a start(self, world) method")


@dataclass(frozen=True, kw_only=True, repr=False)
class GreedyLearner(Learner):
    """A learner of action values, which acts at random with chance `epsilon`.

    That chance falls in a straight line from 1, over `anneal_steps` or `anneal_episodes`. Every
    value starts at `initial_value`; a high one makes each action get tried.
    """

    epsilon: float = share(0.1)
    anneal_steps: int = count(0)
    anneal_episodes: int = count(0)
    ties: str = one_of("random", "first")
    initial_value: float = setting(number(-1e100, 1e100), 0.0)

    def actor(self, world: World) -> Actor:
        """Return an ε-greedy actor, whose `weights` are new action values."""
        weights = world.zeros(world.n_actions)
        if self.initial_value:
            weights[:, : None if world.is_table else 1] = self.initial_value  # feature 0 is 1
        return new_actor(
            world,
            weights,
            epsilon=self.epsilon,
            anneal_steps=self.anneal_steps,
            anneal_episodes=self.anneal_episodes,
            first_tie=self.ties == "first",
        )


@dataclass(frozen=True, kw_only=True, repr=False)
class SoftmaxLearner(Learner):
    """A learner of a softmax policy beside a critic. `lam` is the λ of traces or advantages.

    Preferences are clipped to ± `logit_limit`, if that is given.
    """

    lam: float = share(0.8)
    logit_limit: float | None = setting(_positive_or_none, None)

    def actor(self, world: World) -> Actor:
        weights = world.zeros(world.n_actions)
        return new_actor(world, weights, softmax=True, logit_limit=self.logit_limit or math.inf)
