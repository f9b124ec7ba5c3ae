"""The layouts in which people hold P and R, each brought to `GivenRows` with no needless copy."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rltab.core import checks
from rltab.core.arrays import Codes, Floats, Indices, Mask, frozen, unsigned
from rltab.core.errors import InputError
from rltab.core.jit import vector_kernel
from rltab.core.limits import MAX_PAIRS, check_listed, check_rows, check_table
from rltab.core.model_rows import GivenRows
from rltab.core.outcomes import NO_CODES, NO_FLOATS
from rltab.core.threads import parallel_map, spans, task_count

BY_ACTION = "for a matrix for each action, (A, S, S), use MDP.from_actions"


def by_state(P: Any, R: Any, available: ArrayLike | None, sign: int) -> GivenRows:
    """Read P as (S, A, S) or (S·A, S), and R as (S, A) or like P. Rewards are `sign`·R."""
    if isinstance(P, list | tuple) and len(P) > 1 and _is_square_matrix(P[0]):
        raise InputError(f"P must be one array, (S, A, S) or (S*A, S), and not a list; {BY_ACTION}")
    P, R = _matrix("P", P), _matrix("R", R)
    n_states = P.shape[-1] if P.ndim in (2, 3) and all(P.shape) else 0
    if not n_states or (P.shape[0] != n_states if P.ndim == 3 else P.shape[0] % n_states):
        raise InputError(
            f"P must have shape (S, A, S) or (S*A, S), got {P.shape}; {BY_ACTION}, and for a row "
            "for each feasible pair, MDP.from_pairs"
        )
    n_actions = P.shape[1] if P.ndim == 3 else P.shape[0] // n_states
    shape, n_rows = (n_states, n_actions), n_states * n_actions
    check_table(*shape)
    if R.shape not in (shape, (*shape, n_states), (n_rows, n_states)):
        raise InputError(f"R must have shape {shape} or P's shape, got {R.shape}")
    rows = _entries(P, n_rows)
    row_reward, reward = _rewards(R, R.shape == shape, rows, n_states, sign)
    if available is not None:
        mask = checks.flags("available", available, shape)
        row_reward = frozen(np.where(mask.ravel(), row_reward, -np.inf))
    first = np.arange(0, n_rows + 1, n_actions, dtype=np.uint32)
    return GivenRows(first, NO_CODES, n_actions, *rows, row_reward, reward)


def by_action(P: Any, R: Any) -> tuple[Any, Any]:
    """Turn a matrix for each action, and R like it or (S, A) or (S,), into `by_state`'s form."""
    rows, shape = _interleaved("P", P)
    if not _is_stack(R) and (R := _matrix("R", R)).ndim < 3:
        if R.shape == shape[:1]:
            return rows, np.broadcast_to(R[:, None], shape)
        if R.shape == shape:
            return rows, R
        if R.shape != (shape[0] * shape[1], shape[0]):
            raise InputError(f"R must have shape {shape}, ({shape[0]},) or P's, got {R.shape}")
    return rows, _interleaved("R", R)[0]


def by_pair(
    state: ArrayLike, action: ArrayLike, P: Any, R: Any, n_actions: int | None, sign: int
) -> GivenRows:
    """Read P as (L, S), with a row for each pair in any order, and R as (L,) or like P."""
    P, R = _matrix("P", P), _matrix("R", R)
    if P.ndim != 2 or not all(P.shape):
        raise InputError(f"P must have a row for each pair, (L, S), got {P.shape}")
    n_rows, n_states = P.shape
    check_listed(max(n_rows, n_states))
    if R.shape not in ((n_rows,), P.shape):
        raise InputError(f"R must have shape ({n_rows},) or P's shape, got {R.shape}")
    found = _indexed(state, action, n_rows, n_states, n_actions)
    if found is None:
        states = checks.codes("state", state, n_rows, n_states)
        actions = checks.codes("action", action, n_rows, n_actions)
        order = np.lexsort((actions, states))
        states, actions = states[order], actions[order]
        if (found := _indexed(states, actions, n_rows, n_states, n_actions)) is None:
            twin = ((np.diff(states) == 0) & (np.diff(actions) == 0)).argmax()
            raise InputError(
                f"state {states[twin]}, action {actions[twin]} has two rows, {order[twin]} and "
                f"{order[twin + 1]}; keep one"
            )
        P, R = ((part.tocsr() if _is_sparse(part) else part)[order] for part in (P, R))
    rows = _entries(P, n_rows)
    row_reward, reward = _rewards(R, R.ndim == 1, rows, n_states, sign)
    return GivenRows(found[0], found[1], found[2], *rows, row_reward, reward)


def by_outcome(
    state: Codes,
    action: Codes,
    target: Codes,
    ends: Mask,
    chance: NDArray[Any],
    reward: ArrayLike,
    shape: tuple[int, int],
    sign: int,
) -> GivenRows:
    """Read checked codes, with a row for each outcome in any order. `target` is taken over."""
    check_rows(len(chance), "outcomes")
    checks.require(np.isfinite(chance), "probability", chance, "is not a finite number")
    checks.require(chance >= 0, "probability", chance, "is negative, so it is no probability")
    given = checks.numeric("reward", reward, chance.shape)
    rewards = _signed(given, sign)
    checks.require(rewards < np.inf, "reward", given, "is not a finite number")
    target[ends] += shape[0] + 1
    pair = state * np.int64(shape[1]) + action
    slack = _slack(chance)
    if (pair[1:] < pair[:-1]).any():
        order = np.argsort(pair, kind="stable")
        pair, target, chance, rewards = pair[order], target[order], chance[order], rewards[order]
    heads = np.flatnonzero(np.append(True, pair[1:] != pair[:-1]))
    states, actions = np.divmod(pair[heads], shape[1])
    return GivenRows(
        np.searchsorted(states, np.arange(shape[0] + 1)).astype(np.uint32),
        actions.astype(np.int32), shape[1], _flat(np.append(heads, len(pair)), np.int32),
        _flat(target), _flat(chance, np.float64), slack, frozen(np.zeros(len(heads))),
        _flat(rewards), has_endings=True,
    )  # fmt: skip


def _is_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocsr")


def _is_square_matrix(item: Any) -> bool:
    shape: Any = getattr(item, "shape", ())
    return _is_sparse(item) or (len(shape) == 2 and shape[0] == shape[1])


def _is_stack(given: Any) -> bool:
    """Tell whether it is a list, or an array of objects, that holds sparse matrices."""
    is_list = isinstance(given, list | tuple) or getattr(given, "dtype", None) == np.dtype(object)
    return is_list and np.iterable(given) and any(map(_is_sparse, given))


def _matrix(name: str, given: Any) -> Any:
    return given if _is_sparse(given) else checks.numeric(name, given)


def _flat(array: NDArray[Any], dtype: Any = None) -> NDArray[Any]:
    """Return a read-only view, so that kernels meet one type of array. Copy only to convert."""
    return frozen(np.ascontiguousarray(array, dtype).reshape(-1))


def _signed(values: NDArray[Any], sign: int) -> Floats:
    flat = _flat(values, np.float64)
    return flat if sign > 0 else frozen(0.0 - flat)


def _slack(prob: NDArray[Any]) -> float:
    return checks.SUM_TOLERANCE if prob.dtype == np.float32 else 1e-11


def _entries(P: Any, n_rows: int) -> tuple[NDArray[Any], NDArray[Any] | None, Floats, float]:
    """Return the row bounds, the columns unless P is dense, the chances and their slack."""
    if not _is_sparse(P):
        bounds = frozen(np.arange(0, P.size + 1, P.shape[-1], dtype=np.int64))
        return bounds, None, _flat(P, np.float64), _slack(P)
    rows = (P if P.ndim == 2 else P.reshape(n_rows, P.shape[-1])).tocsr()
    prob = checks.numeric("P", rows.data)
    if len(rows.indptr) != n_rows + 1 or len(rows.indices) != len(prob):
        raise InputError("P's arrays do not fit its shape; build the matrix anew")
    columns = _flat(rows.indices)
    return _flat(rows.indptr, columns.dtype), columns, _flat(prob, np.float64), _slack(prob)


def _rewards(
    R: Any, is_by_row: bool, rows: tuple[Any, ...], n_states: int, sign: int
) -> tuple[Floats, Floats]:
    """Return each row's reward, and each entry's if they have their own."""
    if is_by_row:
        return _signed(checks.numeric("R", R.toarray()) if _is_sparse(R) else R, sign), NO_FLOATS
    indptr, columns = rows[:2]
    R = R.reshape(len(indptr) - 1, n_states)
    row_reward = np.zeros(R.shape[0])
    if not _is_sparse(R):
        row_reward[(-sign * np.inf == R).all(axis=1)] = -np.inf
    if columns is None:
        picked = R.toarray() if _is_sparse(R) else R
    else:
        columns = checks.codes("P's column indices", columns, len(columns), n_states)
        row = np.repeat(np.arange(R.shape[0]), np.diff(indptr))
        picked = (R.tocsr() if _is_sparse(R) else R)[row, columns] if len(row) else []
    return frozen(row_reward), _signed(checks.numeric("R", picked), sign)


def _interleaved(name: str, given: Any) -> tuple[Any, tuple[int, int]]:
    """Return matrices, listed or stacked by action, as (S, A, S) or (S·A, S); and (S, A)."""
    stack = None if _is_stack(given) else _matrix(name, given)
    if stack is None:
        from scipy.sparse import csr_array, vstack

        parts = [_matrix(name, part) for part in given]
        if any(part.shape != (parts[0].shape[0],) * 2 for part in parts):
            shapes = [part.shape for part in parts[:6]]
            raise InputError(f"each action's {name} must have one shape, (S, S), got {shapes}")
        check_table(parts[0].shape[0], len(parts))
        stack = vstack([csr_array(part) for part in parts], "csr")
    n_states = stack.shape[-1] if stack.ndim in (2, 3) and all(stack.shape) else 0
    if not n_states or (
        stack.shape[1] != n_states if stack.ndim == 3 else stack.shape[0] % n_states
    ):
        raise InputError(f"{name} must be (A, S, S), (A*S, S) or A matrices, got {stack.shape}")
    n_actions = stack.shape[0] // (1 if stack.ndim == 3 else n_states)
    check_table(n_states, n_actions)
    if not _is_sparse(stack):
        return stack.reshape(n_actions, n_states, n_states).swapaxes(0, 1), (n_states, n_actions)
    order = np.arange(n_actions * n_states).reshape(n_actions, n_states).T.ravel()
    return stack.reshape(len(order), n_states).tocsr()[order], (n_states, n_actions)


def _indexed(
    state: ArrayLike, action: ArrayLike, n_rows: int, n_states: int, n_actions: int | None
) -> tuple[Indices, Codes, int] | None:
    """Return each state's first row, the actions and their number, if all are codes in order."""
    given = checks.numeric("state", state, (n_rows,)), checks.numeric("action", action, (n_rows,))
    if any(codes.dtype.kind != "i" for codes in given):
        return None
    dtype = np.int32 if given[0].dtype == given[1].dtype == np.int32 else np.int64
    states, actions = _flat(given[0], dtype), _flat(given[1], dtype)
    copy, limit = np.empty(n_rows, np.int32), n_actions or MAX_PAIRS
    counts = parallel_map(
        lambda span: _copy_actions(span[0], span[1], states, actions, limit, copy),
        spans(n_rows, task_count(n_rows)),
    )
    if min(counts) <= 0 or states[0] < 0 or states[-1] >= n_states:
        return None
    first = np.searchsorted(states, np.arange(n_states + 1, dtype=dtype)).astype(np.uint32)
    return first, copy, n_actions or max(counts)


@vector_kernel
def _copy_actions(
    first: int, stop: int, state: NDArray[Any], action: NDArray[Any], limit: int, copy: Codes
) -> int:
    """Return the number of actions, or 0 if a row is out of range or not after the one before."""
    most, faults, one = 0, False, unsigned(1)
    for row in range(unsigned(first), unsigned(stop)):
        copy[row], most = action[row], max(most, action[row])
        faults |= (action[row] < 0) | (action[row] >= limit)
    for row in range(unsigned(max(first, 1)), unsigned(stop)):
        before, now = state[row - one], state[row]
        faults |= (now < before) | ((now == before) & (action[row] <= action[row - one]))
    return 0 if faults else most + 1
