"""The ids under which Gymnasium makes the environments."""

from typing import Any

# For each id: its class, its settings and its step limit.
IDS: dict[str, tuple[str, dict[str, Any], int | None]] = {
    "rltab/FrozenLake-v0": ("FrozenLake", {}, 1000),
    "rltab/FrozenLake8x8-v0": ("FrozenLake", {"map": "8x8"}, 1000),
    "rltab/GridWorld-v0": ("GridWorld", {}, 1000),
    "rltab/GridWorldBig-v0": ("GridWorld", {"text": "big"}, 2000),
    "rltab/Maze-v0": ("Maze", {}, None),
    "rltab/CliffWalking-v0": ("CliffWalking", {}, None),
    "rltab/Model-v0": ("ModelEnv", {"mdp": "chain"}, None),
}
# These keep their own step limits, since some pay otherwise for the step that the limit ends.
TASK_NAMES = (
    "chain10d", "chain10s", "chain50d", "chain50s", "gw5d", "gw5s", "gw10d", "gw10s",
    "cartpole_d", "mntcar_d", "acrobot_d", "pbempt", "pbbox", "pbmed", "pbsingle",
)  # fmt: skip
TASK_IDS = {f"rltab/{name}-v0": name for name in TASK_NAMES}


def register_with_gymnasium() -> None:
    """Add every id to Gymnasium's registry, unless it is there. No environment is imported."""
    import gymnasium

    for id, (name, settings, limit) in IDS.items():
        if id not in gymnasium.registry:
            # The limit is left to Gymnasium's wrapper, so that max_episode_steps can raise it.
            gymnasium.register(
                id,
                entry_point=f"rltab.envs:{name}",
                vector_entry_point=f"rltab.envs.tabular.vector:make_{name}",
                max_episode_steps=limit,
                kwargs={"max_steps": None, **settings},
            )
    for id, name in TASK_IDS.items():
        if id not in gymnasium.registry:
            gymnasium.register(id, "rltab.envs.gym.task_envs:task_env", kwargs={"name": name})
