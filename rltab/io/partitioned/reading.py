"""Reading a log in two passes: code and spill its rows, then assemble them piece by piece."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp
from typing import Any, NamedTuple

import numpy as np

from rltab.core.arrays import Counts
from rltab.core.columns import RawColumn
from rltab.core.errors import InputError
from rltab.core.features import on_leaves
from rltab.core.log import Log
from rltab.core.progress import Progress
from rltab.core.result import counted
from rltab.io.episodes.assembly import assemble, unlinked
from rltab.io.episodes.building import Fields, LogLabels, build_log, empty_log
from rltab.io.episodes.ordering import order_rows
from rltab.io.episodes.rows import Assembly, Origin, Rows, Transitions
from rltab.io.episodes.steps import Starts, Steps, is_clock
from rltab.io.formats.table import Source
from rltab.io.partitioned.chunks import CALENDAR, RAW, ROW_ARRAYS, STEP, Chunk, sharing_labels
from rltab.io.partitioned.numbering import EpisodeNumbers, recoded
from rltab.io.partitioned.plan import IN_MEMORY, Plan, may_be_lagged, plan_for
from rltab.io.partitioned.spill import ArrayFile, Extent, Spill
from rltab.io.partitioned.spilled_log import Part, Piece, Runner, SpilledLog, write_part
from rltab.io.schema.fields import action_labels, one_column, start_distribution
from rltab.io.schema.notes import Notes
from rltab.io.schema.options import Options, option
from rltab.io.schema.propensities import by_state
from rltab.io.schema.raw_state import HASHES, rules_in
from rltab.io.schema.states import unique_states_error
from rltab.io.schema.times import as_floats
from rltab.io.schema.unused_columns import refuse_missed_roles, refuse_placeholder_action

LINKS = ("episode", "next_state", "terminated", "truncated", "done")


def read_partitioned(
    head: Source,
    chunks: Callable[[Plan], Iterable[Chunk]],
    options: Options,
    folder: Path,
    run: Runner,
    *,
    keep_columns: bool = True,
) -> SpilledLog:
    """Return the log whose first rows are `head`, and all of whose rows `chunks` codes in order.

    Its pieces are kept in `folder`, and assembled through `run`, on this machine.
    """
    plan = plan_for(head, options, keep_columns, notes := Notes())
    episodes = EpisodeNumbers()
    for is_first_try in (True, False):
        spill = Spill(Path(mkdtemp(dir=folder)), plan, episodes)
        for chunk in chunks(plan):
            is_early = spill.rows < plan.piece_rows
            spill.add(chunk)
            if is_early and spill.rows >= plan.piece_rows:
                _labels(spill)  # refuses those that hardly repeat, before they fill memory
        assembler = _Assembler(spill, head)
        pieces = assembler.assemble_all(run, stop_if_shuffled=is_first_try)
        if pieces is not None:
            break
        # In memory the episodes of a shuffled log follow their ids, so number them so and restart.
        ids, episodes = spill.ids(), EpisodeNumbers()
        episodes.numbers(ids.sort_by([(name, "ascending") for name in ids.column_names]))
        rmtree(spill.folder, ignore_errors=True)
    assert pieces is not None
    notes.update(spill.notes)
    return _whole(pieces, assembler, run, notes)


def _labels(spill: Spill) -> tuple[LogLabels, dict[str, Any], dict[str, Any]]:
    """Return the log's labels; and by array, its labels' column and its codes' final values."""
    roles = spill.plan.roles
    found = {
        name: each.sorted() for name, each in spill.vocabularies.items() if name in spill.names
    }
    states, actions = HASHES, action_labels(found["action"][0], spill.rows, roles)
    if not roles.is_raw:
        states = found["state"][0]
        if error := unique_states_error(states, len(states), spill.rows, roles, spill.plan.options):
            raise error
    found = {each: found[name] for name in found for each in sharing_labels(name)}
    levels = {n: one_column(found[n][0]) for n in found if n.startswith((RAW, "cluster"))}
    codes = {name: codes for name, (_, codes) in found.items()}
    return LogLabels(states, actions, levels.get("cluster")), levels, codes


class _Assembled(NamedTuple):
    """What is kept in memory of a piece."""

    empty: Log  # its log, less the rows
    transitions: ArrayFile | None
    unfinished: ArrayFile | None
    size: int
    numbered: int  # episodes, with those that are one unfinished row
    first_states: tuple[Any, Counts]  # the states that the others start in, and how often
    first_state: Any  # that of the first alone, which may go on from the last piece
    starts: dict[str, Starts]  # of each column that was read as the step
    kind: str
    goes_on: bool
    shuffled: bool
    notes: Notes


class _Assembler:
    """Gathers each piece's rows, and hands them to the assembler that a log in memory has."""

    def __init__(self, spill: Spill, head: Source) -> None:
        self.spill, self.plan = spill, spill.plan
        self.roles = replace(spill.plan.roles, source=head)
        self.labels, self.levels, self.codes = _labels(spill)

    def assemble_all(self, run: Runner, *, stop_if_shuffled: bool) -> list[_Assembled] | None:
        spill, extents, pieces = self.spill, self.spill.extents(), list[_Assembled]()
        last_use = {each.chunk: n for n, extent in enumerate(extents) for each in extent.slices}
        with Progress("assembling", len(extents), "pieces") as progress:
            for number, piece in enumerate(run(self.assemble, list(enumerate(extents)))):
                if piece.shuffled and stop_if_shuffled:
                    return None
                pieces.append(piece)
                for each in extents[number].slices:
                    if last_use[each.chunk] == number:
                        spill.chunks[each.chunk].file.path.unlink()
                progress.advance()
        return pieces

    def assemble(self, number: int, extent: Extent) -> _Assembled:
        spill, roles, options = self.spill, self.roles, self.plan.options
        arrays = {name: spill.gather(extent, name) for name in spill.names}
        arrays |= {
            name: recoded(arrays[name], self.codes[name])
            for name in self.codes.keys() & arrays.keys()
        }
        steps = Steps(
            *(
                {n.removeprefix(kind): a for n, a in arrays.items() if n.startswith(kind)}
                for kind in (STEP, CALENDAR)
            )
        )
        origin = Origin(roles, lambda place: self._locate(extent, place))
        ids = spill.episode_codes(extent) if "episode" in roles else None
        order = order_rows(ids, steps, origin, is_piece=True)
        if order.shuffled and ids is None:
            raise roles.source.error(
                f"the rows are out of order, and have no ids; sort the log, or {IN_MEMORY}"
            )
        rows = Rows(*(arrays.get(name) for name in ROW_ARRAYS))  # type: ignore[arg-type]
        # Ids that happen not to repeat in one piece must not make it a log of single decisions.
        work = Assembly(
            rows, origin, self.labels.states, replace(options, one_step=bool(options.one_step))
        )
        found = assemble(work, order, overlaps=extent.overlaps)
        if rows.reward_place is not None:
            raise may_be_lagged(roles)
        if number == 0:
            self._judge_first(found, extent)

        keys = {name: (steps.keys | steps.others)[name] for name in order.steps}
        columns = {
            name: RawColumn(arrays[RAW + name], role, self.levels.get(RAW + name))
            for name, role in spill.raw_roles.items()
            if RAW + name in arrays
        }
        if self.plan.kept is not None:
            columns |= {name: RawColumn(as_floats(keys[name]), "time") for name in keys}
        fields = Fields(arrays["action"], arrays.get("propensity"), arrays.get("cluster"), columns)
        log = build_log(found, fields, self.labels, origin)
        if number == 0 and log and options.lagged is None and "next_state" not in roles:
            refuse_placeholder_action(log, roles)
        if leaves := rules_in(options.bins):
            log = on_leaves(log, leaves)
        parts = [part for part in (log, log.unfinished) if part]
        transitions, unfinished = (
            write_part(spill.folder / f"{name}-{number}", part) if part else None
            for name, part in (("piece", log), ("unfinished", log.unfinished))
        )
        return _Assembled(
            _without_rows(log), transitions, unfinished, len(log),
            max((int(part.numbers[-1]) + 1 for part in parts), default=0),
            np.unique(log.state[log.offsets[:-1]], return_counts=True), log.state[:1].copy(),
            {name: Starts.of(each[rows.first_places()]) for name, each in keys.items() if log},
            found.kind, found.goes_on, order.shuffled, found.notes,
        )  # fmt: skip

    def _locate(self, extent: Extent, place: int) -> tuple[Source, int]:
        chunks, rows = self.spill.places(extent)
        name, first_row, _ = self.spill.chunks[chunks[place]]
        source = self.plan.roles.source
        return replace(source, name=name, first_row=first_row), int(rows[place])

    def _judge_first(self, found: Transitions, extent: Extent) -> None:
        """Ask what `read_log` asks of a file's first rows."""
        roles, options, rows = self.roles, self.plan.options, copy(found.rows)
        is_linked = any(role in roles for role in LINKS) or rows.last[:-1].any()
        if options.one_step is None and not is_linked:
            raise unlinked(roles.source)
        chunks, places = self.spill.places(extent)
        rows.place = np.where(chunks == 0, places, 2**62)[rows.places()]
        refuse_missed_roles(roles, found._replace(rows=rows), options)


def _without_rows(log: Log) -> Log:
    clusters = log.clusters and log.clusters._replace(codes=np.zeros(0, np.int32))
    return replace(
        log.take(np.zeros(0, int)), offsets=np.zeros(1, np.int64), clusters=clusters,
        unfinished=None, episode_numbers=None,
    )  # fmt: skip


def _whole(found: list[_Assembled], assembler: _Assembler, run: Runner, notes: Notes) -> SpilledLog:
    """Add up what the pieces showed."""
    roles, options = assembler.roles, assembler.plan.options
    if not (size := sum(each.size for each in found)):
        raise empty_log(roles)
    if len({each.kind for each in found}) > 1:
        raise InputError(
            f"{roles.source.name}: only some parts look like loose transitions; say "
            f"{option('loose', True)} or {option('loose', False)}"
        )
    pieces, number, goes_on = [Piece([], [])], 0, False
    first_states = np.zeros(found[0].empty.n_states, np.int64)
    starts = defaultdict[str, list[Starts]](list)
    for each in found:
        if each.transitions is not None:
            pieces += [Piece([], [])] * bool(pieces[-1].transitions)
            pieces[-1].transitions.append(Part(each.transitions, number))
        if each.unfinished is not None:  # with no transitions beside them, they join a neighbour
            pieces[-1].unfinished.append(Part(each.unfinished, number))
        np.add.at(first_states, *each.first_states)
        first_states[each.first_state] -= goes_on
        for name in () if goes_on else each.starts:
            starts[name].append(each.starts[name])
        number, goes_on = number + each.numbered - each.goes_on, each.goes_on
        notes.update(each.notes)

    template = found[0].empty
    start = visits = first_states / first_states.sum()
    if is_given := options.start is not None or found[0].kind == "loose":
        start = start_distribution(options.start, template.state_labels, visits, notes)
    template = replace(
        template,
        given_start=start if is_given or any(each.goes_on for each in found) else None,
        cutoffs_marked=all(each.empty.cutoffs_marked for each in found),
        columns={
            name: column._replace(role="time") if name in starts else column
            for name, column in template.columns.items()
            if all(name in each.empty.columns for each in found)
            and (name not in starts or is_clock(starts[name]))
        },
    )
    log = SpilledLog(
        template=template, pieces=pieces, run=run, n_transitions=size,
        n_episodes=int(first_states.sum()), start=start,
    )  # fmt: skip
    if roles.design is not None:
        log.propensities = by_state(roles.design, log, notes)
    roles.reassign("step", list(found[0].starts) or roles.names("step"))
    summary = (
        f"{counted(assembler.spill.rows, 'row')} gave {counted(size, 'transition')}, which were "
        f"read in {counted(len(pieces), 'piece')}."
    )
    log.notes = (roles.describe(), summary, *roles.notes, *notes.sentences())
    return log
