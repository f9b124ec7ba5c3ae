"""`rltab apply FIT TABLE --out FILE`: the table, with the policy's action for each row."""

from __future__ import annotations

import argparse
import secrets
from typing import TYPE_CHECKING, Any

from rltab.cli.reading import add_spelling_arguments, printed_warnings

if TYPE_CHECKING:
    from rltab.io.applying import Scored, Spread

SHOWN_ACTIONS = 8


def step(text: str) -> int | str:
    """Read a number of steps, or else a column's name."""
    return int(text) if text.removeprefix("-").isdecimal() else text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("fit", metavar="FIT", help="a saved fit, solution or policy, or a policy.csv")
    add("table", metavar="TABLE", help="the rows to act on, in any form that fit reads")
    add("--out", required=True, metavar="FILE", help="a .csv, .tsv, .parquet or .xlsx to write")
    add("--overwrite", action="store_true", help="replace that file")
    add("--state", nargs="+", metavar="COLUMN", help="the state's columns, if named otherwise")
    add("--step", type=step, metavar="N|COLUMN", help="the steps taken so far, or their column")
    add("--first-step", type=int, metavar="N", help="what that column holds at the first decision")
    add("--seed", type=int, help="fixes the draws of a random policy (default: a new one)")
    add("--verbatim", action="store_true", help="do not mark formulas in a .csv or .tsv as text")
    add_spelling_arguments(parser.add_argument_group("reading").add_argument)


def run(args: argparse.Namespace) -> None:
    from rltab.io.applying import own_columns, score, settled_names
    from rltab.io.formats.write_cells import ending_of, write_cells
    from rltab.io.policy_table import read_policy
    from rltab.io.store.publish import check_destination, spare_inputs
    from rltab.offline.fit.summary import paragraphs

    ending = ending_of(args.out)
    spare_inputs([args.out], [args.fit, args.table])
    check_destination(args.out, overwrite=args.overwrite)
    seed = secrets.randbelow(10**9) if args.seed is None else args.seed
    names = ("state", "step", "first_step", "labels", "decimal", "encoding", "sheet")
    with printed_warnings():
        policy = read_policy(args.fit)
        found = score(policy, args.table, seed=seed, **{n: getattr(args, n) for n in names})
    before, cells = zip(*own_columns(found), strict=True)
    after, ours = settled_names(list(before), found.added)
    has_comma = "sv" in ending and _has_decimal_comma(found, args.decimal)
    added = [_cells(each, has_comma) for each in found.added.values()]
    columns = list(zip([*after, *ours], [*cells, *added], strict=True))
    is_marked = write_cells(
        columns, args.out, found.source, overwrite=args.overwrite, verbatim=args.verbatim
    )
    said = [*_counts(found, args.out, ours[-1]), *found.remarks, *_caution(args.fit)]
    renamed = {old: new for old, new in zip(before, after, strict=True) if old != new}
    said += [f"The table's own {old!r} is kept as {new!r}." for old, new in renamed.items()]
    if "propensity" in found.added:
        said.append(f"Actions were drawn with --seed {seed}; 'propensity' has each one's chance.")
    if is_marked:
        said.append(
            "Cells that a spreadsheet would run as formulas now start with an apostrophe. To "
            "leave them as they were, write an .xlsx or say --verbatim."
        )
    print(paragraphs(said))


def _has_decimal_comma(found: Scored, decimal: str | None) -> bool:
    from rltab.io.formats.table import Column
    from rltab.io.schema.values import shows_decimal_comma

    columns = (Column(found.source, place, cells[:1000]) for place, cells in found.own.items())
    if decimal is None and found.source.separator == ";":
        return any(map(shows_decimal_comma, columns))
    return decimal == ","


def _cells(column: Spread, has_comma: bool) -> Any:
    from rltab.io.formats.frames import as_arrow

    values = [str(x) if isinstance(x, tuple) else x for x in column.values.tolist()]
    if has_comma:
        values = [str(x).replace(".", ",") if isinstance(x, float) else x for x in values]
    return as_arrow(values).take(column.codes)


def _counts(found: Scored, out: str, note_name: str) -> list[str]:
    """Say how many rows got each action, and each note."""
    import numpy as np

    from rltab.core.result import counted

    def tally(column: Spread) -> list[tuple[Any, int]]:
        counts = np.bincount(column.codes)
        order = np.argsort(-counts, kind="stable")
        return [(column.values[code], counts[code]) for code in order if counts[code]]

    actions = found.added["action"]
    listed = [f"{action!r} in {count:,}" for action, count in tally(actions)]
    more = f", and {len(listed) - SHOWN_ACTIONS} more" * (len(listed) > SHOWN_ACTIONS)
    rows = counted(len(actions.codes), "row")
    said = [f"Wrote {rows} to {out}. The action is {', '.join(listed[:SHOWN_ACTIONS])}{more}."]
    for note, count in tally(found.added["note"]) if "note" in found.added else ():
        said += [f"In {counted(count, 'row')}, {note_name!r} says: {note}."] if note else []
    return said


def _caution(fit: str) -> list[str]:
    """Recall the verdict of a saved fit, unless it was for the policy."""
    from rltab.io.store.folder import reading
    from rltab.io.store.publish import MANIFEST, as_path

    if not (as_path(fit) / MANIFEST).is_file():
        return []
    saved = reading(fit, ignore_edits=True).meta.get("fit")
    verdict = saved.get("verdict") if isinstance(saved, dict) else None
    if verdict in (None, "better"):
        return []
    return [f"This fit's verdict was {verdict!r}: its log does not show that these actions gain."]
