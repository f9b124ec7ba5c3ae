import numpy as np
import pytest

from rltab import InputError
from rltab.envs import FrozenLake, GridWorld, Maze, make
from rltab.envs.grid.maps import MAPS
from tests.envs.support import ROOM

TINY_MAZE = "+--+--+\n|S |G |\n+  +  +\n|     |\n+--+--+"


@pytest.mark.parametrize(
    ("world", "text", "message"),
    [
        (GridWorld, "wwww\nwagw\nwww", "line 3, column 4: the map is ragged"),
        (GridWorld, "wwwww\nwagw\nwwww", "line 1, column 5: the map is ragged"),
        (GridWorld, "wwww\nwagw\n\nwwww", "line 3, column 1: the map is ragged"),
        (GridWorld, "\n  wwww\n  waxw\n  wwww", "line 3, column 5: unknown letter 'x'"),
        (GridWorld, "wwww\nw gw\nwwww", "line 1, column 1 to line 3, column 4: .* no start"),
        (GridWorld, "ww w\nwagw\nwwww", "line 1, column 3: .* enclose"),
        (GridWorld, " \n ", "empty"),
        (GridWorld, "smal", "small, big, readme-holes, readme-walls"),
        (FrozenLake, ["SF", "F{"], "line 2, column 2: unknown letter '{'"),
        (FrozenLake, ["HG", "HH"], "no start"),
        (FrozenLake, [], "size"),
        (FrozenLake, 2.5, "whole number"),
        (Maze, TINY_MAZE.replace("S", " "), "no start"),
        (Maze, TINY_MAZE.replace("S ", "SG"), "line 2, column 2: .* both"),
        (Maze, TINY_MAZE.replace("+  +  +", "+- +  +"), "line 3, column 3: .* half drawn"),
        (Maze, TINY_MAZE.replace("|     |", "|   | |"), "line 4, column 5: '|' is where"),
        (Maze, TINY_MAZE.replace("|     |", "      |"), "line 4, column 1: .* gap"),
        (Maze, TINY_MAZE[:-8], "starts and ends with a line"),
    ],
)
def test_faults_are_refused_by_place(world, text, message):
    with pytest.raises(InputError, match=message):
        world(text)


@pytest.mark.parametrize("text", [ROOM, MAPS["maze"]["maze"], MAPS["lake"]["8x8"]])
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode("utf-16"),
        lambda text: text.replace(" ", "\xa0").encode("cp1252"),
        lambda text: ("\n\n" + text.swapcase().replace("\n", " \t\n") + "\n\n").encode(),
        lambda text: f"```text\n{text.strip(chr(10))}\n```\n".encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text, saved):
    (tmp_path / "plain.txt").write_text(text)
    (tmp_path / "other.txt").write_bytes(saved(text))
    assert make(tmp_path / "other.txt").text() == make(tmp_path / "plain.txt").text()


def test_a_files_fault_names_the_file(tmp_path):
    (tmp_path / "room.txt").write_text("wwww\nwa?w\nwwww")
    with pytest.raises(InputError, match=r"room\.txt, line 2, column 3"):
        make(tmp_path / "room.txt")


def test_maps_print_as_they_were_drawn():
    assert GridWorld("small").text() == MAPS["grid"]["small"].lstrip("\n")
    assert Maze().text() == MAPS["maze"]["maze"].lstrip("\n")


def test_a_maze_may_have_cells_of_any_width():
    narrow = Maze("+-+-+\n|S|G|\n+ + +\n|   |\n+-+-+")
    assert narrow.board.moves().tolist() == [[0, 2, 0, 0], [1, 3, 1, 1], [0, 2, 2, 3], [1, 3, 2, 3]]
    assert narrow.text() == TINY_MAZE + "\n"


def test_other_forms_of_a_map():
    rows = np.asarray(["SF", "HG"], dtype="c")  # as Gymnasium holds one
    assert FrozenLake(rows).text() == FrozenLake(["SF", "HG"]).text() == "FF\nHG\n"
    assert GridWorld("wwwww\nwaagw\nwwwww").mdp.start.tolist() == [0.5, 0.5, 0]
    assert make("maze:3x7").board.shape == (3, 7)
    assert make("big").max_steps == 2000
