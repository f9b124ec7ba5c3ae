"""Every setting, with its default and its range. Nothing here needs torch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

from rltab.core.errors import InputError
from rltab.core.settings import choice, flag, listed, number, setting, whole
from rltab.experiments.runner.config import configured, keys_of
from rltab_deep.names import ALGORITHMS, DEVICES, ONLINE_ALGORITHMS

SHARE, POSITIVE = number(0, 1), number(0, 1e30, above=True)
SEED, LAYERS = whole(0, 2**63 - 1), listed(whole(1), distinct=False)
Settings = TypeVar("Settings")


@dataclass(frozen=True, kw_only=True)
class Training:
    """The table [training] of an offline run.

    learning_rate: Adam's.
    epsilon: of the policy under which expected SARSA takes its mean.
    cql_alpha: the weight of CQL's penalty, in the units of the rewards.
    target_update_interval: the updates between copies of the target network, by default 250. Each
        copy carries value back one step, so a short run on raw columns makes about 120 copies, at
        an interval of at least 10.
    """

    algorithms: tuple[str, ...] = setting(listed(choice(*ALGORITHMS)), ALGORITHMS)
    seed: int = setting(SEED, 0)
    epochs: int = setting(whole(1), 20)
    learning_rate: float = setting(POSITIVE, 0.001)
    batch_size: int = setting(whole(1), 128)
    gamma: float = setting(SHARE, 0.99)
    epsilon: float = setting(SHARE, 0.1)
    cql_alpha: float = setting(number(0, 1e30), 1.0)
    target_update_interval: int = setting(whole(1), None)  # None: by the log's kind and size
    gradient_clip_norm: float = setting(POSITIVE, 10.0)
    device: str = setting(choice(*DEVICES), "auto")


@dataclass(frozen=True, kw_only=True)
class Network:
    """The table [network] of an offline run."""

    hidden_sizes: tuple[int, ...] = setting(LAYERS, (128, 64))


@dataclass(frozen=True, kw_only=True)
class Output:
    """The table [output] of an offline run."""

    overwrite: bool = setting(flag, False)


@dataclass(frozen=True, kw_only=True)
class Config:
    """An offline run."""

    training: Training
    network: Network
    output: Output


# What each online learner uses, with its defaults. A float for a count is a share of `steps`.
_POLICY_GRADIENT = {
    "envs": 4, "epochs": 10, "minibatches": 4, "gae_lambda": 0.95, "entropy": 0.01,
    "penalty_steps": 0.6,
}  # fmt: skip
_NATURAL = {
    **_POLICY_GRADIENT, "steps": 1_000_000, "rollout": 2048, "learning_rate": 1e-3,
    "kl_limit": 0.01, "damping": 1e-3, "conjugate_steps": 10,
}  # fmt: skip
ONLINE_DEFAULTS: dict[str, dict[str, Any]] = {
    "dqn": {
        "steps": 1_000_000, "envs": 8, "learning_rate": 1e-3, "batch_size": 128,
        "update_interval": 1.6e-5, "replay_size": 300_000, "final_epsilon": 0.01, "lookahead": 3,
        "random_steps": 0.05, "exploration_steps": 0.3, "penalty_steps": 0.4,
        "target_update_interval": 0.0025,
    },
    "npg": _NATURAL,
    "trpo": _NATURAL,
    "ppo": {
        **_POLICY_GRADIENT, "steps": 500_000, "rollout": 512, "learning_rate": 2.5e-4, "clip": 0.2,
        "gradient_clip_norm": 0.5,
    },
}  # fmt: skip
_SCHEDULED = (
    "update_interval",
    "penalty_steps",
    "random_steps",
    "exploration_steps",
    "target_update_interval",
)


@dataclass(frozen=True, kw_only=True)
class Online:
    """An online run. Steps count decisions, rounded up to whole rollouts.

    A key that is None takes its learner's default from `ONLINE_DEFAULTS`.

    All learners:
        steps, envs: the budget, and the copies of the environment that are stepped together.
        tests, test_episodes: the points of the learning curve, and the greedy episodes of each.
        penalty_steps: a reward below 0 counts for nothing in the first half of these, and rises to
            its full size in the second. It is 0 for a model in which no reward is above 0.
        learning_rate: Adam's. DQN's falls in a straight line to a tenth of it. TRPO and NPG use it
            for the critic only.
    DQN, which has a squared error:
        random_steps, exploration_steps, final_epsilon: it acts at random for the first, and
            epsilon falls to the last over the second.
        batch_size, update_interval: the rows of an update, and the steps between updates (16, or
            down to 4 in a short run).
        replay_size, target_update_interval: the transitions kept, and the steps between copies of
            the target network.
        lookahead: the rewards that a target sums before it bootstraps.
    PPO, TRPO and NPG, which share a critic and normalised advantages:
        rollout: the steps in each environment between updates.
        epochs, minibatches: the passes over a rollout, and the parts of each. TRPO and NPG use
            these for the critic only, and move the actor once, on the whole rollout.
        gae_lambda, entropy: the lambda of generalised advantages, and the entropy bonus.
        clip, gradient_clip_norm: PPO's limits on the ratio, and on each network's gradient.
        kl_limit, conjugate_steps, damping: the trust region, and the conjugate gradients that find
            the step. TRPO tries ten step lengths, each 0.9 of the last. NPG follows
            mean(ln π · advantage), with one step length that aims at half the limit.

    The critic starts at the constant that fits the first rollout with a reward, and works in units
    of the returns' running size.
    """

    algorithm: str = setting(choice(*ONLINE_ALGORITHMS), "ppo")
    seed: int = setting(SEED, 0)
    gamma: float = setting(SHARE, 0.99)
    hidden_sizes: tuple[int, ...] = setting(LAYERS, (100, 100))
    device: str = setting(choice(*DEVICES), "auto")
    tests: int = setting(whole(0), 20)
    test_episodes: int = setting(whole(1, 4096), 10)
    steps: int = setting(whole(1), None)
    envs: int = setting(whole(1, 4096), None)
    penalty_steps: int = setting(whole(0), None)
    learning_rate: float = setting(POSITIVE, None)
    batch_size: int = setting(whole(1, 2**20), None)
    update_interval: int = setting(whole(1), None)
    lookahead: int = setting(whole(1, 1000), None)
    replay_size: int = setting(whole(1), None)
    final_epsilon: float = setting(SHARE, None)
    random_steps: int = setting(whole(0), None)
    exploration_steps: int = setting(whole(1), None)
    target_update_interval: int = setting(whole(1), None)
    rollout: int = setting(whole(1), None)
    epochs: int = setting(whole(1), None)
    minibatches: int = setting(whole(1), None)
    gae_lambda: float = setting(SHARE, None)
    entropy: float = setting(number(0, 1e30), None)
    clip: float = setting(POSITIVE, None)
    gradient_clip_norm: float = setting(POSITIVE, None)
    kl_limit: float = setting(POSITIVE, None)
    damping: float = setting(POSITIVE, None)
    conjugate_steps: int = setting(whole(1), None)

    def resolved(self) -> Self:
        """Fill in the learner's defaults, and refuse a setting that it would ignore."""
        defaults = ONLINE_DEFAULTS[self.algorithm]
        for name, value in vars(self).items():
            if value is not None and getattr(Online, name) is None and name not in defaults:
                raise InputError(f"{self.algorithm} has no setting {name}; remove it")
        filled = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        for name in filled.keys() & _SCHEDULED:
            filled[name] = max(1, round(filled[name] * (self.steps or defaults["steps"])))
        if "update_interval" in filled:  # a short run needs its updates more than the time saved
            filled["update_interval"] = min(max(filled["update_interval"], 4), 16)
        found = replace(self, **filled)
        if found.rollout and found.minibatches > found.rollout * found.envs:
            raise InputError("minibatches is more than the rollout x envs samples; use fewer")
        if found.replay_size and found.replay_size < found.envs:
            raise InputError("replay_size must hold one step of all envs; raise it")
        return found


def with_keywords(cls: type[Settings], source: Any, keywords: Mapping[str, Any]) -> Settings:
    """Return a configuration changed by keywords, which are its keys without their tables."""
    dotted = {key.rpartition(".")[2]: key for key in keys_of(cls)}
    return configured(cls, source, {dotted.get(k, k): value for k, value in keywords.items()})
