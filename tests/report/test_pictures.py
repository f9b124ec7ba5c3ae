import sys
from io import BytesIO

import numpy as np
import pytest
from matplotlib.quiver import Quiver
from PIL import Image

from rltab import MDP, InputError, Log, simulate, solve, value_iteration
from rltab.envs import FrozenLake, GridWorld, Maze, ModelEnv
from rltab.report import animate, plot_convergence, plot_solution, plot_values, plot_visits
from tests.envs.support import ROOM


def arrows_of(figure):
    (found,) = (part for part in figure.axes[0].collections if isinstance(part, Quiver))
    return found


def numbers_of(figure):
    return {
        (round(text.get_position()[1]), text.get_position()[0]): text.get_text()
        for text in figure.axes[0].texts
    }


def test_values_and_arrows_are_in_their_cells():
    env = GridWorld(ROOM, 0)
    figure = plot_values(env, [10, 20, 0, 30, 0, 400], [0, 1, 0, 2, 0, 3])
    assert numbers_of(figure) == {(1, 1): "10", (1, 2): "20", (2, 1): "30", (2, 3): "400"}
    arrows = arrows_of(figure)
    drawn = zip(arrows.Y.round(), arrows.X, np.sign(arrows.V), np.sign(arrows.U), strict=True)
    assert list(drawn) == [(1, 1, 0, 1), (1, 2, 1, 0), (2, 1, 0, -1), (2, 3, -1, 0)]
    assert figure.axes[0].yaxis_inverted()


def test_visits_are_matched_by_label():
    log = Log.from_arrays([0, 0, 1], [0, 0, 0], [0, 0, 0], [0, 1, 1], state_labels=[14, 3])
    assert numbers_of(plot_visits(FrozenLake(), log)) == {(3, 2): "2", (0, 3): "1"}
    with pytest.raises(InputError, match="not the same states"):
        plot_visits(Maze(), log)


def test_a_large_board_gets_few_arrows_that_show_the_flow():
    arrows = arrows_of(plot_values(GridWorld(150), None, np.ones(150**2, int)))
    assert len(arrows.U) < 1000
    assert (arrows.V > 0).all()
    assert not arrows.U.any()


def test_convergence_shows_the_history():
    solution = value_iteration(FrozenLake().mdp)
    assert tuple(plot_convergence(solution).axes[0].lines[0].get_ydata()) == solution.history


def test_a_model_with_no_board_gets_bars_and_labels_stay_text():
    mdp = MDP(np.zeros((2, 1, 2)), [[3], [5]], state_labels=[r"$\bad$", "b"], action_labels=["_go"])
    figure = plot_solution(solve(mdp))
    assert [bar.get_height() for bar in figure.axes[0].patches] == [3, 5]
    assert [text.get_text() for text in figure.axes[0].get_legend().texts] == ["_go"]
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert animate(ModelEnv(mdp), seed=0).steps == 1


def test_saving_never_overwrites_unasked(tmp_path):
    figure = Maze().plot(solve(Maze().mdp))
    figure.save(tmp_path / "maze.svg")
    with pytest.raises(InputError, match="already exists"):
        figure.save(tmp_path / "maze.svg")
    with pytest.raises(InputError, match="must end in"):
        figure.save(tmp_path / "maze.doc")
    assert [file.name for file in tmp_path.iterdir()] == ["maze.svg"]


def test_an_animation_follows_the_episode():
    env = Maze(cell_size=20, tiles={"agent": np.full((2, 2, 3), (255, 0, 255), np.uint8)})
    log = simulate(env, solve(env.mdp), episodes=1)
    film, seen = Image.open(BytesIO(animate(env, log).gif)), []
    for number in range(film.n_frames):
        film.seek(number)
        marked = np.argwhere((np.asarray(film.convert("RGB")) == (255, 0, 255)).all(axis=2))
        row, column = (marked.mean(axis=0) - (0, (film.width - 200) // 2)) // 20
        seen.append(10 * row + column)
    assert seen == [*log.state, 99]


def test_a_long_episode_is_thinned():
    film = animate(GridWorld(ROOM, 0), [3] * 6)
    assert (film.steps, Image.open(BytesIO(film.gif)).n_frames) == (1000, 300)


def test_show_gives_a_figure_in_a_notebook(monkeypatch):
    monkeypatch.setitem(sys.modules, "ipykernel", object())
    assert len(arrows_of(GridWorld(ROOM).show([0] * 6)).U) == 4
