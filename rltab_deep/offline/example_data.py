"""A three-file folder, simulated in the 10 x 10 maze, with its true model."""

from pathlib import Path

import numpy as np

from rltab.core.labels import Labels
from rltab.core.mdp import MDP
from rltab.envs import models
from rltab.envs.tabular.behaviour import epsilon_greedy
from rltab.envs.tabular.simulator import simulate
from rltab.io.store.folder import writing
from rltab.io.store.kinds import MODEL
from rltab.io.store.publish import PathLike
from rltab.planning.solvers.exact import solve
from rltab_deep.offline.three_files import FILES, MASKS

TRAINING_ROWS, EVALUATION_ROWS = 22_172, 5_544
SLIP, EXPLORATION, STEP_LIMIT = 0.1, 0.75, 200
HEADER = "state,action,reward,next_state,done"


def write_example_data(folder: PathLike, *, seed: int = 0, overwrite: bool = False) -> Path:
    """Write 100 states, with actions 0 up, 1 down, 2 left and 3 right.

    The walker acts at random 75% of the time, and `done` also marks its time-outs at 200 steps.
    `rltab.load(folder)` gives the true model.
    """
    maze, rows = models.maze("maze", slip=SLIP), TRAINING_ROWS + EVALUATION_ROWS
    walker = epsilon_greedy(maze, solve(maze), EXPLORATION)
    episodes = rows // 18 + 1  # none is shorter than the shortest path
    log = simulate(maze, walker, episodes=episodes, max_steps=STEP_LIMIT, seed=seed)
    done = log.terminated | log.truncated
    cells = np.column_stack((log.state, log.action, log.reward, log.next_state, done))[:rows]
    train, solution = np.split(cells, [TRAINING_ROWS])
    challenge = solution.copy()
    challenge[:, 1:3] = MASKS["action"], MASKS["reward"]
    with writing(folder, "model", overwrite=overwrite) as writer:
        numbered = {"state_labels": Labels.range(maze.n_states, "state")}  # as in the files
        MODEL.write(writer, MDP.trusting(**vars(maze) | numbered))
        for name, part in zip(FILES, (train, challenge, solution), strict=True):
            np.savetxt(writer.path / name, part, "%g", ",", header=HEADER, comments="")
    return Path(folder)
