"""The maps that ship by name.

The grid worlds are from prasenjit52282/GridWorld, the maze is from AngusMaiden/rl-gym-maze and
the lakes are Gymnasium's, all under the MIT licence. The Dyna maze is example 8.1 of Sutton and
Barto, Reinforcement Learning (2018).
"""

SMALL = """
wwwwwwwwwwwwwwwww
wa         o    w
w     o         w
www      wwwwwwww
w      o wg     w
wwwww    ww   www
w  o            w
w        wwwwwwww
w           o   w
wwwwwwwwwwwwwwwww
"""

DYNA_MAZE = """
wwwwwwwwwww
w       wgw
w  w    w w
wa w    w w
w  w      w
w     w   w
w         w
wwwwwwwwwww
"""

README_HOLES = """
wwwwwwwwwwwwwwwww
wa   o   w     gw
w               w
www  o   www  www
w               w
wwwww    o    www
w     ww        w
wwwwwwwwwwwwwwwww
"""

README_WALLS = """
wwwwwwwwwwwwwwwww
wa       w     gw
w      www      w
wwwww    www  www
w      www      w
wwwww    www  www
w     ww        w
wwwwwwwwwwwwwwwww
"""

MAZE = """
+--+--+--+--+--+--+--+--+--+--+
|S                            |
+--+--+--+--+  +  +  +  +  +  +
|           |  |  |  |     |  |
+  +--+--+  +  +  +  +  +--+  +
|  |        |  |  |  |  |     |
+  +  +--+  +  +--+--+  +  +  +
|  |  |     |     |           |
+  +  +--+--+  +--+  +--+--+  +
|  |           |  |        |  |
+  +--+--+--+  +  +--+--+--+  +
|           |  |              |
+  +--+--+--+  +  +--+--+  +  +
|  |                       |  |
+  +  +--+--+  +--+--+  +--+  +
|  |        |     |     |  |  |
+  +  +--+  +--+  +--+--+  +  +
|        |  |     |     |  |  |
+--+--+  +--+  +  +  +  +  +  +
|                    |      G |
+--+--+--+--+--+--+--+--+--+--+
"""

LAKE_4X4 = "SFFF\nFHFH\nFFFH\nHFFG"
LAKE_8X8 = "SFFFFFFF\nFFFFFFFF\nFFFHFFFF\nFFFFFHFF\nFFFHFFFF\nFHHFFFHF\nFHFFHFHF\nFFFHFFFG"

# For each letter, its runs as row: (first column, last column).
_BIG_RUNS = {
    "a": {1: (1, 1)},
    "w": {8: (1, 16), 20: (20, 40)},
    "o": {
        3: (34, 36), 4: (32, 38), 5: (31, 40), 6: (30, 40),
        12: (1, 3), 13: (1, 7), 14: (1, 10), 15: (2, 13),
        28: (19, 21), 29: (17, 23), 30: (16, 25), 31: (15, 26),
    },
    "g": {
        33: (38, 40), 34: (36, 40), 35: (34, 40), 36: (32, 40), 37: (31, 40), 38: (30, 40),
        39: (29, 40),
    },
}  # fmt: skip


def _big() -> str:
    rows = [["w"] * 42, *(["w", *" " * 40, "w"] for _ in range(39)), ["w"] * 42]
    for letter, runs in _BIG_RUNS.items():
        for row, (first, last) in runs.items():
            rows[row][first : last + 1] = letter * (last + 1 - first)
    return "\n".join("".join(row) for row in rows)


MAPS = {
    "grid": {
        "small": SMALL,
        "big": _big(),
        "readme-holes": README_HOLES,
        "readme-walls": README_WALLS,
    },
    "lake": {"4x4": LAKE_4X4, "8x8": LAKE_8X8},
    "maze": {"maze": MAZE, "10x10": MAZE},
}
