"""Any model as a Gymnasium environment."""

from __future__ import annotations

from bisect import bisect_right
from functools import cached_property
from operator import index
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from rltab.core import checks
from rltab.core.arrays import Floats, frozen
from rltab.core.errors import InputError
from rltab.core.hooks import provider
from rltab.core.limits import check_dense
from rltab.core.mdp import MDP
from rltab.envs.grid.board import CELL_NAMES, HOLE, Board
from rltab.envs.instances import TabularInstance
from rltab.envs.render.display import RenderedBoard
from rltab.envs.tabular.behaviour import model_of, policy_in, replacement_probs
from rltab.envs.tabular.repeating import repeated
from rltab.envs.tabular.sampling import sampler_of

if TYPE_CHECKING:
    from rltab.envs.grid.observations import Observer
    from rltab.envs.render.tiles import GivenTiles
    from rltab.envs.tabular.statistics import PolicyStatistics

Step = tuple[Any, float, bool, bool, dict[str, Any]]
DRAWS_AHEAD = 128  # random numbers cost a tenth as much in bulk


class ModelEnv(RenderedBoard):
    """Steps by drawing from `mdp`: a known or estimated model, or a name such as "chain".

    Observations and actions are the model's codes. An action that is not available is replaced by
    a random one that is (by logged practice, in an estimated model); with `strict` it is refused.
    An episode is truncated at `max_steps`, and where an estimated model has no data.

    Every `info` has the same keys, as recorders such as Minari's need: the `state`, its
    `action_mask`, the `action_taken` (-1 if none was), and the `ending` ("" until there is one).

    `render_mode` is "ansi", "rgb_array" or "human", and `cell_size` is in pixels. `tiles` replaces
    any of the pictures floor, wall, goal, hole, cliff, end, start, agent and arrow (which points
    right). It is a folder of files such as `wall.png`, or a dict of files, arrays or images.
    """

    observer: Observer | None = None
    repeat = 1
    replacements = 0  # how many actions have been replaced

    def __init__(
        self,
        mdp: MDP | str,
        *,
        max_steps: int | None = None,
        strict: bool = False,
        board: Board | None = None,
        render_mode: str | None = None,
        cell_size: int | None = None,
        tiles: GivenTiles = None,
    ) -> None:
        if isinstance(mdp, str):
            mdp = provider("make", ModelEnv)(mdp).mdp
        self.move_model = model = model_of(mdp)  # of one move; `mdp` is of one step
        if max_steps is not None:
            max_steps = checks.whole_number("max_steps", max_steps, least=1)
        if board is not None and len(board.kinds) != model.n_states:
            raise InputError(f"{board} has {len(board.kinds):,} states, but the model is {model}")
        self.max_steps, self.strict = max_steps, strict
        self.observation_space = gymnasium.spaces.Discrete(model.n_states)
        self.action_space = gymnasium.spaces.Discrete(model.n_actions)
        self.masks = model.available.view(np.int8)
        self._sizes = model.n_states, model.n_actions
        self._tables: tuple[Any, ...] = ()
        self._is_live, self.steps = False, 0
        self._common_mask = self.masks[0] if model.available.all() else None
        self._rng: Any = None
        self._draws: list[float] = []
        super().__init__(board or Board.of_states(model.terminal), render_mode, cell_size, tiles)

    @cached_property
    def mdp(self) -> MDP:  # type: ignore[override]
        """The exact model of a step."""
        return self.move_model if self.repeat == 1 else repeated(self.move_model, self.repeat)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode, in `options["state"]` if that is given."""
        if seed is not None:
            super().reset(seed=seed)
        if (rng := self.np_random) is not self._rng:
            self._rng, self._draws = rng, []
        starts, start_total = (self._tables or self._open_tables())[-2:]
        state = starts[bisect_right(start_total, (self._draws or self._draw_more()).pop())]
        if options:
            state = self.chosen_start(options)
        self.state, self.steps, self._is_live = state, 0, True
        self._recent = [state] * self.repeat
        if self.render_mode == "human":
            self.render()
        return self._observe(), self._idle_info()

    def step(self, action: Any) -> Step:
        """Take an action, by code or by name, and return Gymnasium's five values."""
        # One flat function, since a call to a helper would be a tenth of its time.
        if not self._is_live:
            return self._step_outside_episode()
        n_states, n_actions = self._sizes
        if type(action) is not int or not 0 <= action < n_actions:
            action = self.action_code(action)
        indptr, total, target, pay, cut_off, noise, _, _ = self._tables or self._open_tables()
        state: Any = self.state
        reward, moves, arrival = 0.0, self.repeat, 0
        while moves and arrival < n_states:
            pair = state * n_actions + action
            first, stop = indptr[pair], indptr[pair + 1]
            if first == stop and self.masks[state].any():
                (action,) = self.replace(np.array([state]), action, self._rng).tolist()
                self.replacements += 1
                continue
            arrival = n_states  # what a start with no action comes to
            if first < stop:
                k = bisect_right(total, (self._draws or self._draw_more()).pop(), first, stop)
                arrival = target[k]
                reward += pay[k]
            if noise and noise[pair]:
                reward += noise[pair] ** 0.5 * self._rng.standard_normal()
            if arrival != n_states:
                state = arrival if arrival < n_states else arrival - n_states - 1
            if self.observer:
                self._recent = [*self._recent[1:], state]
            moves -= 1
        self.state = state
        self.steps = steps = self.steps + 1
        mask = (self.masks[state] if self._common_mask is None else self._common_mask).copy()
        info = {"state": state, "action_mask": mask, "action_taken": action, "ending": ""}
        if self.render_mode == "human":
            self.render()
        observation = self._observe() if self.observer else state
        if arrival >= n_states:
            self._is_live, info["ending"] = False, self.ending_names[state]
            return observation, reward, True, False, info
        limit = self.max_steps
        return observation, reward, False, cut_off[state] or steps >= (limit or steps + 1), info

    def _draw_more(self) -> list[float]:
        self._draws = self._rng.random(DRAWS_AHEAD).tolist()
        return self._draws

    def _step_outside_episode(self) -> Step:
        if self.state is None:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        return self._observe(), 0.0, True, False, self._idle_info()

    def _idle_info(self) -> dict[str, Any]:
        mask = self.masks[self.state].copy()
        return {"state": self.state, "action_mask": mask, "action_taken": -1, "ending": ""}

    def _observe(self) -> Any:
        return self.state if self.observer is None else self.observer(np.array(self._recent))

    def _open_tables(self) -> tuple[Any, ...]:
        """Memory views give Python numbers several times faster than arrays do, with no copy."""
        drawn = sampler_of(self.move_model)
        noise = self.move_model.outcomes.pair_noise
        arrays = *drawn[:4], drawn.cut_off, noise if noise.any() else noise[:0], *drawn[4:6]
        self._tables = tuple(array.data for array in arrays)
        return self._tables

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_tables": (), "_window": None}

    def chosen_start(self, options: dict[str, Any]) -> int:
        """Return the state that `reset`'s options ask for, if an episode can start there."""
        if set(options) != {"state"}:
            raise InputError(f"the only option of reset is 'state', got {list(options)}")
        state = checks.whole_number("the state", options["state"])
        if state >= self.state_count or not self.masks[state].any():
            raise InputError(f"an episode cannot start in state {state}, which has no actions")
        return state

    def action_code(self, action: Any) -> int:
        """Return the code of an action, given as a code or by name."""
        try:
            code = index(action)
        except TypeError:
            names = self.action_names
            code = names.index(action) if isinstance(action, str) and action in names else -1
        if not 0 <= code < self._sizes[1]:
            raise InputError(
                f"an action is a whole number from 0 to {self._sizes[1] - 1}, got {action!r}"
            )
        return code

    def replace(self, states: Any, wanted: Any, rng: np.random.Generator) -> Any:
        """Draw actions for states in which the `wanted` ones are not available."""
        if self.strict:
            raise InputError(
                f"action {np.ravel(wanted)[0]} is not available in state {states[0]}; "
                "choose among those in info['action_mask']"
            )
        totals = self._replacement_totals[states]
        return (totals > rng.random((len(states), 1)) * totals[:, -1:]).argmax(axis=1)

    @cached_property
    def _replacement_totals(self) -> Floats:
        return replacement_probs(self.move_model).cumsum(axis=1)

    @cached_property
    def ending_names(self) -> Any:
        """What to call an ending in each state: "goal", "hole" or just "end"."""
        names = [name if name in ("goal", "hole") else "end" for name in CELL_NAMES]
        return np.array(names, object)[self.board.kinds]

    def instance(self) -> TabularInstance:
        """Return what compiled learners step. Its `max_steps` is 0 if there is no limit."""
        holes = self.board.kinds == HOLE
        return TabularInstance(self.mdp, sampler_of(self.mdp), self.max_steps or 0, holes=holes)

    def action_masks(self) -> Any:
        """Return which actions are available now."""
        if self.state is None:
            raise gymnasium.error.ResetNeeded("call reset() before asking for the actions")
        return self.move_model.available[self.state].copy()

    def random_action(self) -> int:
        """Return a uniformly random action, among those available now."""
        mask = np.ones(self._sizes[1], bool) if self.state is None else self.action_masks()
        return int(self.np_random.choice(np.flatnonzero(mask))) if mask.any() else 0

    @property
    def state_count(self) -> int:
        return self._sizes[0]

    @cached_property
    def P_sas(self) -> Floats:
        """The dense (S, A, S) chances. Terminal states are entered and never left.

        Any other ending is missing mass, as in `mdp.P`.
        """
        mdp = self.mdp
        check_dense(mdp.R.size * mdp.n_states, "P_sas", "use the sparse mdp.P")
        arrival, ends = mdp.outcome_arrivals()
        kept = ~ends | ((arrival >= 0) & mdp.terminal[arrival])
        P = np.zeros((mdp.R.size, mdp.n_states))
        np.add.at(P, (mdp.outcome_pairs()[kept], arrival[kept]), mdp.outcomes.prob[kept])
        P, terminal = P.reshape(*mdp.R.shape, -1), np.flatnonzero(mdp.terminal)
        P[terminal, :, terminal] = 1
        return frozen(P)

    @property
    def R_sa(self) -> Floats:
        """The expected reward of each pair, (S, A)."""
        return self.mdp.R

    def statistics(
        self, policy: Any = None, *, gamma: float = 0.99, max_steps: int | None = None
    ) -> PolicyStatistics:
        """Return a policy's exact return, endings and length; see `policy_statistics`."""
        from rltab.envs.tabular.statistics import policy_statistics

        return policy_statistics(
            self, policy_in(self.mdp, policy), gamma=gamma, max_steps=max_steps
        )

    def __repr__(self) -> str:
        size = f"{self.board.shape[0]:,} x {self.board.shape[1]:,}, " * bool(self.board.directions)
        return f"{type(self).__name__}({size}{self._sizes[0]:,} states, {self._sizes[1]} actions)"
