"""What a log holds, and where it is thin, before anything is fitted to it."""

from __future__ import annotations

import textwrap
from dataclasses import asdict, dataclass, field, fields, replace
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from rltab.core import checks
from rltab.core.arrays import Counts
from rltab.core.counting import estimate_model
from rltab.core.hooks import delegate
from rltab.core.labels import Labels
from rltab.core.result import Tabular, counted, table
from rltab.io.read import read_log
from rltab.offline.diagnostics.memory import MemoryCheck, check_memory

if TYPE_CHECKING:
    import pandas as pd

RARE_BELOW = 10
LISTED = 10


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Inspection(Tabular):
    """Counts and checks of a log. Lists hold the first ten; `to_frame()` has every pair seen.

    `states` includes those only arrived in. Returns are None for loose transitions. Costs are
    in their own sign.

    transitions, episodes, terminated, truncated, episode_length: the log's size.
    states, states_acted_in, terminal_states, actions, commonest_actions: what it holds.
    pairs_seen, pairs_possible, states_with_one_action: the coverage of the states acted in.
    rare_pairs, rarest_pairs: the pairs seen under 10 times.
    objective, is_cost: the column that policies raise or lower.
    mean_return, returns, rewards, propensities: their spreads.
    spurious_traps, trap_states: loops of at most four transitions with no way out.
    previous_state: whether the previous state helps predict the next, judged on up to 40,000 rows.
        Its `helps` is true at p ≤ 0.01. If it helps, the state leaves something out.
    raw_columns: if the state hardly repeats, each column's values and gaps. The log then counts as
        having one state.
    notes: how the file was read.
    """

    transitions: int
    episodes: int
    terminated: int
    truncated: int
    episode_length: dict[str, float]
    states: int
    states_acted_in: int
    terminal_states: int
    states_with_one_action: int
    actions: int
    commonest_actions: list[dict[str, Any]]
    pairs_seen: int
    pairs_possible: int  # in the states acted in
    rare_pairs: int
    rarest_pairs: list[dict[str, Any]]
    objective: str  # the column that policies raise, or lower if it `is_cost`
    is_cost: bool
    gamma: float
    mean_return: float | None
    returns: dict[str, float] | None
    rewards: dict[str, float]
    propensities: dict[str, float] | None
    spurious_traps: int
    trap_states: list[Any]
    previous_state: MemoryCheck
    raw_columns: list[dict[str, Any]]
    notes: tuple[str, ...]
    _pairs: tuple[Labels, Labels, Counts, Any] = field(compare=False)

    @property
    def counts(self) -> Counts:
        """How often each state-action pair was seen, (S, A)."""
        return self._pairs[2]

    def to_dict(self) -> dict[str, Any]:
        shown = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "_pairs"}
        memory = self.previous_state
        return shown | {"previous_state": asdict(memory) | {"helps": memory.helps}}

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each state-action pair seen, with its count and mean reward."""
        states, actions, counts, rewards = self._pairs
        state, action = np.nonzero(counts)
        found = {
            "count": counts[state, action],
            "mean_cost" if self.is_cost else "mean_reward": rewards[state, action],
        }
        return table(states.columns(state), actions.columns(action), found)

    def plot(self) -> Any:
        """Draw how often each state-action pair was seen."""
        return delegate("plot", self)

    def __repr__(self) -> str:
        sections = {"Reading": self.notes, **_sections(self)}
        return "\n\n".join(
            "\n".join([title, *(_wrapped(line) for line in lines)])
            for title, lines in sections.items()
            if lines
        )

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


def inspect(source: Any, *, gamma: float = 1.0, **reading: Any) -> Inspection:
    """Describe a `Log`, or anything that `read_log` takes, with the same keywords.

    `gamma` discounts the returns.
    """
    gamma = checks.check_gamma(gamma)
    log = read_log(source, **reading)
    raw = [
        {"column": name, "values": len(np.unique(c.values[~c.gaps])), "gaps": int(c.gaps.sum())}
        for name, c in log.raw_state.items()
    ]
    log = replace(log, columns={}) if raw else log
    model, shown = estimate_model(log), log.objective.shown
    counts, states, actions = model.counts, log.state_labels, log.action_labels
    choices, taken = np.count_nonzero(counts, axis=1), counts.sum(axis=0)
    rare = np.flatnonzero((counts > 0) & (counts < RARE_BELOW))
    rarest = rare[np.argsort(counts.flat[rare], kind="stable")[:LISTED]]
    is_loose = log.given_start is not None and log.n_episodes == len(log)
    returns = None if is_loose and not log.terminated.all() else _spread(shown(log.returns(gamma)))
    traps, ended = np.flatnonzero(model.spurious_traps), int(log.terminated.sum())
    return Inspection(
        transitions=len(log),
        episodes=log.n_episodes,
        terminated=ended,
        truncated=log.n_episodes - ended,
        episode_length=_spread(log.lengths),
        states=log.n_states,
        states_acted_in=int(np.count_nonzero(choices)),
        terminal_states=int(model.terminal.sum()),
        states_with_one_action=int(np.count_nonzero(choices == 1)),
        actions=log.n_actions,
        commonest_actions=[
            {"action": actions[a], "count": int(taken[a])}
            for a in np.argsort(-taken, kind="stable")[:LISTED].tolist()
        ],
        pairs_seen=int(choices.sum()),
        pairs_possible=int(np.count_nonzero(choices)) * log.n_actions,
        rare_pairs=len(rare),
        rarest_pairs=[
            {"state": states[s], "action": actions[a], "count": int(counts[s, a])}
            for s, a in (divmod(pair, log.n_actions) for pair in rarest.tolist())
        ],
        objective=log.objective.name,
        is_cost=log.objective.is_cost,
        gamma=gamma,
        mean_return=None if returns is None else returns["mean"],
        returns=returns,
        rewards=_spread(shown(log.reward)),
        propensities=None if log.propensity is None else _spread(log.propensity),
        spurious_traps=len(traps),
        trap_states=[states[state] for state in traps[:LISTED].tolist()],
        previous_state=check_memory(log),
        raw_columns=raw,
        notes=log.notes,
        _pairs=(states, actions, counts, shown(model.R)),
    )


def _spread(values: Any) -> dict[str, float]:
    deviation = float(values.std(ddof=1)) if len(values) > 1 else np.nan
    return {
        "mean": float(values.mean()),
        "std": deviation,
        "standard_error": deviation / len(values) ** 0.5,
        "min": float(values.min()),
        "median": float(np.median(values)),
        "max": float(values.max()),
    }


def _wrapped(line: str) -> str:
    return textwrap.fill(line, 100, initial_indent="  ", subsequent_indent="    ")


def _range(spread: dict[str, float]) -> str:
    return "from {min:.6g} to {max:.6g}, median {median:.6g}".format(**spread)


def _sections(found: Inspection) -> dict[str, list[str]]:
    actions = ", ".join("{action!r} ({count:,})".format(**a) for a in found.commonest_actions)
    rarest = "; ".join(
        "{state!r}, {action!r} ({count})".format(**p) for p in found.rarest_pairs[:4]
    )
    traps = ", ".join(map(repr, found.trap_states))
    taken = f"{counted(found.actions, 'action')}: {actions}{', ...' * (found.actions > LISTED)}"
    sections = {
        "Size": [
            f"{counted(found.transitions, 'transition')} in {counted(found.episodes, 'episode')}: "
            f"{found.terminated:,} ended, {found.truncated:,} cut off",
            f"Episode length {_range(found.episode_length)}",
        ],
        "Coverage": [
            f"{counted(found.states, 'state')}: {found.states_acted_in:,} acted in, "
            f"{found.terminal_states:,} terminal, "
            f"{found.states - found.states_acted_in - found.terminal_states:,} with no data",
            taken,
            f"{found.pairs_seen:,} of {found.pairs_possible:,} state-action pairs seen; "
            f"{counted(found.states_with_one_action, 'state')} with one action only",
            f"{counted(found.rare_pairs, 'rare pair')}, seen under {RARE_BELOW} times"
            + (f". Rarest: {rarest}" if rarest else ""),
        ],
        "Costs" if found.is_cost else "Rewards": _reward_lines(found),
        "Checks": [
            f"Spurious traps: {found.spurious_traps:,} ({traps}). They seem never to be left "
            "because episodes were cut off there, and count as states with no data"
            if traps
            else "Spurious traps: none",
            f"Previous state: {found.previous_state}",
        ],
    }
    raw = [
        f"Column {c['column']!r}: {counted(c['values'], 'value')}, {counted(c['gaps'], 'gap')}"
        for c in found.raw_columns
    ]
    return sections | {"Coverage": [taken, *raw], "Checks": []} if raw else sections


def _reward_lines(found: Inspection) -> list[str]:
    each, total, aim = (
        ("Cost", "Total cost", "lower") if found.is_cost else ("Reward", "Return", "raise")
    )
    lines = [
        f"Policies {aim} {found.objective!r}",
        f"{each}: mean {found.rewards['mean']:.6g}, {_range(found.rewards)}",
    ]
    if (returns := found.returns) is not None:
        discount = "" if found.gamma == 1 else f" at gamma {found.gamma:g}"
        error = f" (standard error {returns['standard_error']:.3g})" if found.episodes > 1 else ""
        lines.append(f"{total}{discount}: mean {returns['mean']:.6g}{error}, {_range(returns)}")
    logged = found.propensities
    return [*lines, f"Propensity: {'not logged' if logged is None else _range(logged)}"]
