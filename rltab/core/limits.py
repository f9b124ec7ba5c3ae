"""The stated limits. Input past one is refused before anything is allocated."""

from rltab.core.errors import InputError

MAX_PAIRS = 100_000_000
MAX_ROWS = 2**31 - 1
MAX_DENSE_CELLS = 250_000_000
MAX_FEATURES = 1_000_000
MAX_EPISODE_STEPS = 10_000_000  # for a horizon, and for an online learner
MAX_EPISODES = 100_000_000  # to simulate or learn from
MIN_DELTA = 1e-12  # below this, 1 - delta loses the digits that a quantile needs
MAX_PERCENTILES = 250_000  # in a comparison: algorithms x environments x algorithms


def check_pairs(n_states: int, n_actions: int) -> None:
    """Refuse a model with more than `MAX_PAIRS` state-action pairs."""
    if int(n_states) * int(n_actions) > MAX_PAIRS:
        raise InputError(
            f"{n_states:,} states x {n_actions:,} actions is past the limit of {MAX_PAIRS:,} "
            "pairs. Bin or merge states or actions; if these are ids and not codes counted "
            "from 0, pass them to read_log, which takes them as labels"
        )


def check_listed(n_pairs: int) -> None:
    """Refuse a known model with more than `MAX_PAIRS` pairs that are available."""
    if n_pairs > MAX_PAIRS:
        raise InputError(
            f"{n_pairs:,} available state-action pairs is past the limit of {MAX_PAIRS:,}; "
            "use a coarser grid, or leave out actions that cannot be best"
        )


def check_table(n_states: int, n_actions: int) -> None:
    """Refuse an (S, A) array of more than `MAX_DENSE_CELLS` numbers."""
    if int(n_states) * int(n_actions) > MAX_DENSE_CELLS:
        raise InputError(
            f"a table of {n_states:,} states x {n_actions:,} actions is past the limit of "
            f"{MAX_DENSE_CELLS:,} numbers; number each state's actions from 0, or use fewer"
        )


def check_rows(count: int, what: str) -> None:
    """Refuse more rows than a 32-bit index can number. `what` names them."""
    if count > MAX_ROWS:
        raise InputError(f"{count:,} {what} is past the limit of {MAX_ROWS:,}; use fewer")


def check_dense(cells: int, what: str, remedy: str) -> None:
    """Refuse to allocate an array of more than `MAX_DENSE_CELLS` numbers."""
    if cells > MAX_DENSE_CELLS:
        raise InputError(
            f"{what} needs {cells:,} numbers, past the limit of {MAX_DENSE_CELLS:,}; {remedy}"
        )


def check_game(algorithms: int, environments: int) -> None:
    """Refuse a comparison with more than `MAX_PERCENTILES` percentiles."""
    if algorithms**2 * environments > MAX_PERCENTILES:
        raise InputError(
            f"{algorithms:,} algorithms on {environments:,} environments is past the limit of "
            f"{MAX_PERCENTILES:,} for algorithms x algorithms x environments; compare fewer, and "
            "check that those columns hold names and not ids of runs"
        )
