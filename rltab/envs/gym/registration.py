"""Registering the environments with Gymnasium, without being the one to import it."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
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
    """Register now if Gymnasium is loaded, or else as soon as someone imports it."""
    if hasattr(sys.modules.get("gymnasium"), "register"):
        _register()
    else:
        sys.meta_path.insert(0, _Watcher())


def _register() -> None:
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


class _Watcher:
    """An import hook that finds nothing itself. It only follows Gymnasium's own loading."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "gymnasium":
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                spec.loader = spec.loader and _ThenRegister(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _ThenRegister:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_loader"), name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = module.__spec__.loader = self._loader  # type: ignore[union-attr]
        self._loader.exec_module(module)
        _register()
