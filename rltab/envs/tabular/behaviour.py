"""What a policy really does in a model, given its action mask."""

from typing import Any, NamedTuple

import numpy as np

from rltab.core import checks
from rltab.core.arrays import Codes, Floats, Mask, frozen
from rltab.core.errors import InputError
from rltab.core.estimated import EstimatedMDP
from rltab.core.mdp import MDP
from rltab.core.policy import Policy, allowed_probs, as_policy
from rltab.planning.evaluation import effective_probs

# Any other wrapper may change what a step gives, which a model would not show.
HARMLESS_WRAPPERS = {
    "TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics", "RecordVideo",
    "RenderCollection", "HumanRendering",
}  # fmt: skip


class Behaviour(NamedTuple):
    """Take `plan[step, state]`, or draw from `probs[state]` where that is -1.

    A plan of one row holds at every step.
    """

    plan: Codes
    probs: Floats


def changing_wrapper(env: Any) -> str | None:
    """Return the name of the outermost wrapper that may change what a step gives, if any."""
    while getattr(env, "unwrapped", env) is not env:
        if type(env).__name__ not in HARMLESS_WRAPPERS:
            return type(env).__name__
        env = env.env
    return None


def unwrapped(env: Any) -> Any:
    """Return the environment inside its wrappers, if those leave its model true."""
    if wrapper := changing_wrapper(env):
        raise InputError(
            f"the wrapper {wrapper} may change what the model says; pass env.unwrapped to leave "
            "it out, or step through it with collect(env)"
        )
    return getattr(env, "unwrapped", env)


def model_of(problem: Any) -> MDP:
    """Return a model, or the model of an environment that has one."""
    mdp = getattr(problem := unwrapped(problem), "mdp", problem)
    if not isinstance(mdp, MDP):
        raise InputError(
            f"an MDP or one of rltab's environments is needed, got {type(problem).__name__}; "
            "make one with estimate_model(log) or rltab.envs.from_gymnasium(env)"
        )
    return mdp


def policy_in(mdp: MDP, policy: Any) -> Policy:
    """Align a policy, an array or a result's policy with the model. None is uniformly random."""
    if policy is None:
        policy = uniform(mdp)
        policy[~mdp.available.any(axis=1), 0] = 1
    return as_policy(policy, mdp)


def uniform(mdp: MDP) -> Floats:
    """Return equal chances for the available actions, (S, A)."""
    return mdp.available / np.maximum(mdp.available.sum(axis=1, keepdims=True), 1)


def replacement_probs(mdp: MDP) -> Floats:
    """Return what is done in place of an action that is not available, (S, A)."""
    if isinstance(mdp, EstimatedMDP):
        return mdp.behaviour_policy * mdp.available
    return uniform(mdp)


def cut_offs(mdp: MDP) -> Mask:
    """Return the states past which the model cannot see, where an episode is cut off."""
    return mdp.unvisited if isinstance(mdp, EstimatedMDP) else frozen(np.zeros(mdp.n_states, bool))


def behaviour(mdp: MDP, policy: Policy) -> Behaviour:
    """Resolve an aligned policy. In an estimated model, an unseen action goes on as logged."""
    if policy.schedule is not None:
        allowed = mdp.available[np.arange(mdp.n_states), policy.schedule]
        if not isinstance(mdp, EstimatedMDP):
            for step in np.flatnonzero(~(allowed | mdp.terminal).all(axis=1)):
                allowed_probs(policy, mdp, int(step))  # refuses, unless the policy only guessed
        plan, probs = np.where(allowed, policy.schedule, -1), replacement_probs(mdp)
    else:
        probs = effective_probs(mdp, policy)
        if (idle := ~probs.any(axis=1)).any():  # an episode may still start in such a state
            probs[idle] = replacement_probs(mdp)[idle]
        plan = np.where((probs > 0).sum(axis=1) == 1, probs.argmax(axis=1), -1)[None]
    return Behaviour(frozen(plan.astype(np.int32)), frozen(np.ascontiguousarray(probs)))


def epsilon_greedy(mdp: Any, policy: Any, epsilon: float) -> Policy:
    """Return the policy that takes a uniformly random available action with chance `epsilon`."""
    model, epsilon = model_of(mdp), checks.number("epsilon", epsilon, 0, 1)
    aligned = policy_in(model, policy)
    if aligned.schedule is not None:
        raise InputError("epsilon_greedy needs a policy that is the same at every step")
    probs = (1 - epsilon) * behaviour(model, aligned).probs + epsilon * uniform(model)
    probs[~model.available.any(axis=1), 0] = 1
    return as_policy(probs, model)


def check_start(mdp: MDP) -> None:
    """Refuse to start where the model does not know what happens."""
    if (blind := (mdp.start > 0) & ~mdp.terminal & ~mdp.available.any(axis=1)).any():
        raise InputError(
            f"episodes may start in state {mdp.state_labels[int(blind.argmax())]!r}, of which the "
            "log holds no transition; give the log a start among the states that it covers"
        )
