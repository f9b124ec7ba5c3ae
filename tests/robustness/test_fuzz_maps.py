import numpy as np
import pytest

import rltab
from rltab.envs.grid.maps import MAPS
from rltab.envs.render.text import board_text
from tests.robustness.fuzzing import fuzz, mutated_bytes

SMALL_MAZE = "+--+-+\n|S   |\n+--+ +\n|G   |\n+--+-+\n"
PIECES = [*(letter.encode() for letter in "wagoSFHG+-| \n\r\t\0{\xa0ſK\u2028\u3000"), b"```\n"]


@pytest.mark.parametrize(
    "drawing", [MAPS["grid"]["readme-holes"], "www\nwaw\nwww", MAPS["lake"]["4x4"], SMALL_MAZE]
)
def test_a_map_that_is_read_draws_as_itself_and_can_be_solved(tmp_path, drawing):
    def case(rng):
        (file := tmp_path / "map.txt").write_bytes(mutated_bytes(rng, drawing.encode(), PIECES))
        env = rltab.envs.make(file)
        again = type(env)(board_text(env.board))
        np.testing.assert_array_equal(again.board.cells, env.board.cells)
        np.testing.assert_array_equal(again.board.moves(), env.board.moves())
        assert np.isfinite(rltab.solve(env.mdp, gamma=0.9).V).all()

    fuzz(case, 150)


@pytest.mark.parametrize("world", ["FrozenLake", "GridWorld", "Maze"])
def test_any_few_letters(world):
    letters = {"FrozenLake": "SFHG", "GridWorld": "wwwwwwag", "Maze": "+-| SG"}[world]

    def case(rng):
        rows = [rng.choices(letters, k=3) for _ in range(rng.randint(1, 3))]
        if world == "Maze" and rng.random() < 0.5:
            rows = ["+-+", ["|", rng.choice(letters), "|"], "+-+"]
        text = mutated_bytes(rng, "\n".join(map("".join, rows)).encode(), PIECES)
        env = getattr(rltab.envs, world)(rng.choice((rows, text.decode("latin-1"))))
        assert env.mdp.start.sum() == pytest.approx(1)

    fuzz(case, 400)
