"""One environment with all its parameters fixed, in the form that compiled learners step."""

import math
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import cfunc, njit, types
from numpy.typing import ArrayLike

from rltab.core import checks
from rltab.core.arrays import Floats, Mask, frozen
from rltab.core.caching import cached_property
from rltab.core.errors import InputError
from rltab.core.jit import compiling, kernel, pointer
from rltab.core.labels import Labels
from rltab.core.mdp import MDP
from rltab.core.result import counted
from rltab.envs.tabular.sampling import Sampler

Reset = Callable[[Floats, Floats, np.random.Generator], None]
Step = Callable[[Floats, Floats, int, np.random.Generator], tuple[float, bool]]

_VECTOR = types.float64[::1]
_GENERATOR = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")
RESET = types.void(_VECTOR, _VECTOR, _GENERATOR)
STEP = types.Tuple((types.float64, types.boolean))(_VECTOR, _VECTOR, types.int64, _GENERATOR)
STEPS_TO_FIND_A_FAULT = 20_000

_received: dict[str, "Dynamics"] = {}  # so that a worker compiles each once, not once a task


class Dynamics:
    """The rules of an environment whose state is a few numbers, as two functions for Numba.

    `reset(parameters, state, rng)` fills in `state`. `step(parameters, state, action, rng)` moves
    it in place, and returns the reward and whether the episode ended. `low` and `high` are the
    usual range of each number. The functions are compiled once in each process, with bounds
    checks, and never cached on disk, where they could go stale.

    `parameters` is an array of a dict's values, in its order. Draw only from `rng`. Any function
    that these call needs `@numba.njit`, and global values are fixed at first use. Make the
    `Dynamics` outside a task's draw, so that it compiles once. One that does not compile, raises,
    or gives a state or reward that is not finite stops the work with an `InputError`.
    """

    step_draws = True  # whether `step` uses its generator

    def __init__(
        self, reset: Reset, step: Step, *, low: ArrayLike, high: ArrayLike, n_actions: int
    ) -> None:
        if not (callable(reset) and callable(step)):
            raise InputError(f"reset and step must be functions, got {reset!r} and {step!r}")
        self.reset: Reset = getattr(reset, "py_func", reset)
        self.step: Step = getattr(step, "py_func", step)
        self.low = frozen(checks.finite_floats("low", low, (np.size(low),)))
        self.high = frozen(checks.finite_floats("high", high, self.low.shape))
        if not self.low.size or (self.low >= self.high).any():
            raise InputError(f"each of low must be below high, got {self.low} and {self.high}")
        self.n_actions = checks.whole_number("n_actions", n_actions, least=1)
        self._token = uuid.uuid4().hex

    @cached_property
    def jitted(self) -> tuple[Reset, Step]:
        """`reset` and `step`, compiled to be called from Python."""
        return _checked(self.reset, RESET, "reset"), _checked(self.step, STEP, "step")

    @cached_property
    def compiled(self) -> tuple[Any, Any]:
        """`reset` and `step` as function pointers, so that one compiled learner runs on any.

        No error can pass through a pointer, so a fault ends the episode with a reward of NaN.
        """
        reset, step = self.jitted

        def guarded_reset(parameters: Floats, state: Floats, rng: np.random.Generator) -> None:
            try:
                reset(parameters, state, rng)
            except Exception:
                for place in range(state.size):
                    state[place] = math.nan

        def guarded_step(
            parameters: Floats, state: Floats, action: int, rng: np.random.Generator
        ) -> tuple[float, bool]:
            zero = 0.0  # stays zero while every number is finite
            for value in state:
                zero += 0.0 * value
            try:
                reward, ended = step(parameters, state, action, rng)
            except Exception:
                reward, ended = math.nan, True
            for value in state:
                zero += 0.0 * value
            return (reward, ended) if zero + 0.0 * reward == 0 else (math.nan, True)

        return cfunc(RESET)(guarded_reset), cfunc(STEP)(guarded_step)

    def __reduce__(self) -> tuple[Any, ...]:
        plain = {k: v for k, v in vars(self).items() if k not in ("jitted", "compiled")}
        return _receive, (type(self), plain)

    def __repr__(self) -> str:
        name = getattr(self.step, "__name__", self.step)
        return f"Dynamics({name}, {self.low.size} numbers, {self.n_actions} actions)"


def _receive(cls: type[Dynamics], fields: dict[str, Any]) -> Dynamics:
    dynamics = cls.__new__(cls)
    vars(dynamics).update(fields)
    return _received.setdefault(fields["_token"], dynamics)


def _checked(function: Any, signature: Any, role: str) -> Any:
    form = "step(parameters, state, action, rng) must return (reward, ended)"
    if role == "reset":
        form = "reset(parameters, state, rng) must fill in state and return nothing"
    options: Any = {"boundscheck": True, "error_model": "numpy", "nogil": True}
    with compiling(f"the environment's {role}", form):
        as_written, compiled = (njit(s, **options)(function) for s in (signature.args, signature))
    # Casting would turn a swapped pair into a reward of 0 or 1, and an ending at once.
    if role == "step" and isinstance(as_written.nopython_signatures[0].return_type[1], types.Float):
        raise InputError(f"{form}, in that order, with ended True or False")
    if "_random_state" in compiled.inspect_llvm(signature.args):
        raise InputError(
            f"the environment's {role} draws from np.random or random, which no seed reaches; "
            "draw from its argument rng, as in rng.normal()"
        )
    return compiled


class BuiltIn(Dynamics):
    """Rules that cannot fail and allocate nothing, so they run unguarded and are cached on disk."""

    @cached_property
    def jitted(self) -> tuple[Reset, Step]:
        return kernel(self.reset), kernel(self.step)

    @cached_property
    def compiled(self) -> tuple[Any, Any]:
        return pointer(self.reset, RESET), pointer(self.step, STEP)


class Deterministic(BuiltIn):
    """Built-in rules whose step draws no random numbers."""

    step_draws = False


class ContinuousInstance(NamedTuple):
    """`Dynamics` with its parameters and its step limit."""

    dynamics: Dynamics
    parameters: Floats  # writable, contiguous and one-dimensional
    max_steps: int
    last_reward: float = math.nan  # unless NaN, paid instead by a step that only the limit ends


class TabularInstance(NamedTuple):
    """A finite model with its tables for sampling and its step limit."""

    model: MDP  # for the sizes, labels and available actions
    sampler: Sampler  # of that model's outcomes, with this instance's chances; all read-only
    max_steps: int
    last_reward: float = math.nan
    holes: Mask | None = None  # the states in which a safe learner should not end


class TableSpaces:
    """What a learner needs of a model, for an environment that has only discrete spaces."""

    def __init__(self, state_labels: Labels, action_labels: Labels) -> None:
        self.state_labels, self.action_labels = state_labels, action_labels
        self.n_states, self.n_actions = len(state_labels), len(action_labels)
        self.terminal = frozen(np.zeros(self.n_states, bool))


class BoxSpaces(NamedTuple):
    """What a learner needs of `Dynamics`: the usual range of each number, and the actions."""

    low: Floats
    high: Floats
    n_actions: int


class SteppedTable(NamedTuple):
    """A Gymnasium environment with discrete observations, which is stepped in Python."""

    env: Any
    model: TableSpaces
    max_steps: int
    last_reward: float = math.nan
    holes: Mask | None = None


class SteppedBox(NamedTuple):
    """A Gymnasium environment with continuous observations, which is stepped in Python."""

    env: Any
    dynamics: BoxSpaces
    max_steps: int
    last_reward: float = math.nan


DiscreteStates = TabularInstance | SteppedTable
ContinuousStates = ContinuousInstance | SteppedBox
SteppedInstance = SteppedTable | SteppedBox
Instance = DiscreteStates | ContinuousStates


def checked_step(
    instance: ContinuousInstance, state: Floats, action: int, rng: np.random.Generator
) -> tuple[float, bool]:
    """Take one step from Python, and say where the rules failed if they do."""
    before, dynamics = state.tolist(), instance.dynamics
    given: Any = rng if dynamics.step_draws else None  # handing one over costs ten such steps
    try:
        reward, ended = dynamics.jitted[1](instance.parameters, state, action, given)
    except InputError:
        raise
    except Exception as error:
        problem = f"raised {error!r}, given {counted(instance.parameters.size, 'parameter')}"
    else:
        if all(map(math.isfinite, (reward, *before, *state.tolist()))):
            return reward, ended
        problem = f"gave the reward {reward} and the state {state.tolist()}, which must be finite"
    raise InputError(f"the environment's step from {before} with action {action} {problem}")


def checked_reset(instance: ContinuousInstance, rng: np.random.Generator) -> Floats:
    """Return a first state. A reset that raises, or gives one that is not finite, is refused."""
    state, reset = np.zeros(instance.dynamics.low.size), instance.dynamics.jitted[0]
    try:
        reset(instance.parameters, state, rng)
    except Exception as error:
        raise InputError(f"the environment's reset raised {error!r}") from None
    if not np.isfinite(state).all():
        raise InputError(f"the environment's reset gave {state.tolist()}, which must be finite")
    return state


def random_walk(instance: ContinuousInstance, steps: int) -> list[float]:
    """Act at random, from a fixed seed. Return every state and reward seen, in one list."""
    rng, seen, left = np.random.default_rng(0), [], 0
    for _ in range(steps):
        if not left:
            state, left = checked_reset(instance, rng), instance.max_steps or steps
        action = int(rng.random() * instance.dynamics.n_actions)
        reward, ended = checked_step(instance, state, action, rng)
        seen += [*state.tolist(), reward]
        left = 0 if ended else left - 1
    return seen


def check_returns(instance: Instance, returns: ArrayLike) -> None:
    """Refuse returns that show a fault in an environment's rules, and name it if it recurs."""
    if np.isfinite(returns).all():
        return
    if not isinstance(instance, ContinuousInstance):
        raise InputError("the model's returns overflow; scale its rewards down")
    random_walk(instance, STEPS_TO_FIND_A_FAULT)
    raise InputError(
        "the environment's reset or step raised an error, or gave a state or reward that is not "
        "finite. Random actions did not repeat it; look at the states that a good policy reaches"
    )
