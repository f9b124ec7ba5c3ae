"""Counting a log into a sparse model.

Rows are dealt into buckets of neighbouring pairs, few enough that the writes stay in cache.
Each bucket is then sorted and merged in cache. Both steps keep the log's order within a pair,
so the sums are the same at any thread count.
"""

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Indices, Mask, unsigned
from rltab.core.errors import InputError
from rltab.core.estimated import EstimatedMDP
from rltab.core.jit import kernel, lean_kernel
from rltab.core.log import Log
from rltab.core.outcomes import Outcomes
from rltab.core.partitioned import PartitionedLog
from rltab.core.propensities import chance_by_pair
from rltab.core.tally import RunningTally, Tally
from rltab.core.threads import Workers, spans

ROWS_PER_TASK = 500_000
BUCKET_BITS = 8


def estimate_model(log: Log) -> EstimatedMDP:
    """Count a log into its maximum-likelihood model.

        P(s, a, s') = n(s, a, s') / n(s, a)

    Each outcome pays its mean logged reward, and each pair keeps its count and the variance about
    those means. A pair that the log lacks is not available.

    If propensities vary within a pair, its rows are weighted by 1 / propensity.
    """
    if not isinstance(log, Log):
        raise InputError(f"estimate_model needs a Log, got {type(log).__name__}; see read_log")
    log.check_countable()
    if log.weight is None:
        return _count(log)
    labels, rewards = (log.state_labels, log.action_labels), _reward_range(log)
    model = Tally.of_rows(log, log.weight).model(*labels, log.start, rewards, log.objective)
    vars(model)["log"] = log
    return model


def count_pieces(log: PartitionedLog) -> EstimatedMDP:
    """Return what `estimate_model` would give for all of a partitioned log's rows."""
    running, low, high = RunningTally(), np.inf, -np.inf
    for tally, (least, most) in log.map(_count_piece):
        running.add(tally)
        low, high = min(low, least), max(high, most)
    labels = log.state_labels, log.action_labels
    return running.total().model(*labels, log.start, (low, high), log.objective)


def _count_piece(piece: Log) -> tuple[Tally, tuple[float, float]]:
    piece.check_countable()
    if piece.weight is not None:
        return Tally.of_rows(piece, piece.weight), _reward_range(piece)
    # A pair's one propensity here may not be its propensity in another piece.
    model, chances = _count(piece), None if piece.propensity is None else chance_by_pair(piece)
    return Tally.of_model(model, chances), model.reward_range


def _reward_range(log: Log) -> tuple[float, float]:
    return float(log.reward.min()), float(log.reward.max())


def _count(log: Log) -> EstimatedMDP:
    n, n_states, n_actions = len(log), log.n_states, log.n_actions
    pairs = n_states * n_actions
    # A row's key packs its pair's place in the bucket above its target, in 32 bits.
    target_bits = (2 * n_states).bit_length()
    shift = min(max((pairs - 1).bit_length() - BUCKET_BITS, 0), 32 - target_bits)
    buckets = ((pairs - 1) >> shift) + 1
    chunks = [slice(*span) for span in spans(n, min(n // ROWS_PER_TASK, 64))]
    key, reward = np.empty(n, np.uint32), np.empty(n)
    indptr, counts = np.zeros(pairs + 1, np.uint32), np.zeros(pairs, np.int64)
    by_pair = np.zeros(pairs), np.zeros(pairs), np.zeros(pairs)
    arrived = np.zeros(2 * n_states + 1, bool)

    def tally(rows: slice) -> Counts:
        return _tally(log.state[rows], log.action[rows], n_actions, shift, buckets)

    def deal(chunk: int) -> tuple[float, float]:
        rows = chunks[chunk]
        return _deal(
            log.state[rows], log.action[rows], log.reward[rows], log.next_state[rows],
            log.terminated[rows], n_states, n_actions, shift, target_bits, cursors[chunk],
            key, reward,
        )  # fmt: skip

    def merge(group: tuple[int, int]) -> Floats:
        rows = slice(bounds[group[0]], bounds[group[1]])
        prob = np.empty(rows.stop - rows.start)
        size = _merge(
            *group, bounds - rows.start, shift, target_bits, key[rows], reward[rows], prob,
            indptr, counts, *by_pair, arrived,
        )  # fmt: skip
        prob.resize(size, refcheck=False)
        return prob

    with Workers() as workers:
        sizes = np.array(workers.map(tally, chunks))
        bounds = np.concatenate(([0], sizes.sum(axis=0).cumsum()))
        cursors = bounds[:-1] + sizes.cumsum(axis=0) - sizes
        lows, highs = zip(*workers.map(deal, range(len(chunks))), strict=True)
        groups = spans(buckets, len(chunks))
        pieces = workers.map(merge, groups)

    prob = _join(pieces, [bounds[first] for first, _ in groups], key, reward)
    np.cumsum(indptr, out=indptr)

    available = (counts > 0).reshape(n_states, n_actions)
    acted_in = indptr[n_actions::n_actions] > indptr[:-1:n_actions]
    return EstimatedMDP.trusting(
        outcomes=Outcomes(indptr, key, prob, reward, *by_pair).freeze(),
        available=available,
        terminal=arrived[n_states + 1 :] & ~arrived[:n_states] & ~acted_in,
        start=log.start,
        state_labels=log.state_labels,
        action_labels=log.action_labels,
        counts=counts.reshape(n_states, n_actions),
        reward_range=(min(lows), max(highs)),
        log=log,
        objective=log.objective,
    )


def _join(pieces: list[Floats], starts: list[int], key: Indices, reward: Floats) -> Floats:
    """Join the groups' chances, and close the gaps in the other columns, with no second copy."""
    prob = pieces.pop(0)
    for start in starts[1:]:
        piece, size = pieces.pop(0), len(prob)
        prob.resize(size + len(piece), refcheck=False)
        prob[size:] = piece
        for column in (key, reward):
            column[size : len(prob)] = column[start : start + len(piece)]
    for column in (key, reward):
        column.resize(len(prob), refcheck=False)
    return prob


@kernel
def _tally(state: Codes, action: Codes, n_actions: int, shift: int, buckets: int) -> Counts:
    sizes = np.zeros(buckets, np.int64)
    for row in range(state.size):
        sizes[unsigned((state[row] * n_actions + action[row]) >> shift)] += 1
    return sizes


@lean_kernel
def _deal(
    state: Codes,
    action: Codes,
    reward: Floats,
    next_state: Codes,
    terminated: Mask,
    n_states: int,
    n_actions: int,
    shift: int,
    target_bits: int,
    cursor: Counts,
    key: Indices,
    dealt_reward: Floats,
) -> tuple[float, float]:
    """Write each row's key and reward at its bucket's cursor. Return the range of rewards."""
    low = high = reward[0]
    for row in range(state.size):
        pair = state[row] * n_actions + action[row]
        bucket = unsigned(pair >> shift)
        place = unsigned(cursor[bucket])
        cursor[bucket] += 1
        target = next_state[row] + terminated[row] * (n_states + 1)
        key[place] = (pair & ((1 << shift) - 1)) << target_bits | target
        dealt_reward[place] = reward[row]
        low, high = min(low, reward[row]), max(high, reward[row])
    return low, high


@kernel
def _merge(
    first: int,
    last: int,
    bounds: Counts,
    shift: int,
    target_bits: int,
    key: Indices,
    reward: Floats,
    prob: Floats,
    sizes: Indices,
    counts: Counts,
    pair_reward: Floats,
    pair_ending: Floats,
    pair_noise: Floats,
    arrived: Mask,
) -> int:
    """Turn the rows of some buckets into outcomes, in place. Return how many there are."""
    n_states = arrived.size // 2
    largest = 0
    for bucket in range(first, last):
        largest = max(largest, bounds[bucket + 1] - bounds[bucket])
    sorted_target, sorted_reward = np.empty(largest, np.uint32), np.empty(largest)
    cursor = np.empty(1 << shift, np.uint32)
    slot_after = np.zeros(arrived.size, np.uint32)  # 1 + where a target was last written
    excess = np.empty(min(largest, arrived.size))
    size = 0
    for bucket in range(first, last):
        base = bucket << shift
        width = min(1 << shift, counts.size - base)
        keys, rewards = key[bounds[bucket] : bounds[bucket + 1]], reward[bounds[bucket] :]
        tally = counts[base:]
        for row in range(keys.size):
            tally[unsigned(keys[row] >> target_bits)] += 1
        stop = 0
        for local in range(width):
            cursor[local] = stop
            stop += tally[local]
        for row in range(keys.size):
            local = unsigned(keys[row] >> target_bits)
            place = cursor[local]
            cursor[local] += 1
            sorted_target[place] = keys[row] & ((1 << target_bits) - 1)
            sorted_reward[place] = rewards[row]

        stop = 0
        for pair in range(base, base + width):
            count = counts[pair]
            if count == 0:
                continue
            start, stop, head = stop, stop + count, size
            # Rewards are summed about each outcome's first, so equal ones have no spread.
            squares = 0.0
            for row in range(unsigned(start), unsigned(stop)):
                target = sorted_target[row]
                if slot_after[target] <= head:
                    slot = unsigned(size)
                    key[slot], reward[slot], prob[slot] = target, sorted_reward[row], 1.0
                    excess[unsigned(size - head)] = 0.0
                    size += 1
                    slot_after[target] = size
                else:
                    slot = unsigned(slot_after[target] - 1)
                    gap = sorted_reward[row] - reward[slot]
                    prob[slot] += 1.0
                    excess[slot - unsigned(head)] += gap
                    squares += gap * gap
            total = endings = 0.0
            for slot in range(unsigned(head), unsigned(size)):
                gap = excess[slot - unsigned(head)]
                if gap != 0:
                    squares -= gap * gap / prob[slot]
                    reward[slot] += gap / prob[slot]
                total += prob[slot] * (reward[slot] - reward[head])
                endings += prob[slot] * (key[slot] >= n_states)
                prob[slot] /= count
                if not arrived[key[slot]]:  # threads share this array, so write it seldom
                    arrived[key[slot]] = True
            sizes[pair + 1] = size - head
            pair_reward[pair] = reward[head] + total / count
            pair_ending[pair] = endings / count
            pair_noise[pair] = max(squares, 0.0) / count
    return size
