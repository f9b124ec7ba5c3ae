"""How a fit is stored, and a solution whose cb was cross-validated."""

from rltab.core.checks import check_choice
from rltab.core.hooks import delegate
from rltab.io.store.folder import Writer
from rltab.io.store.kinds import policy_part, solution_kind, write_policy_table
from rltab.io.store.layout import Kind, Layout, array, nested, setting
from rltab.io.store.rules import codes
from rltab.offline.design.stored import NEXT_STEP
from rltab.offline.fit.result import Fit
from rltab.offline.fit.state_table import StateTable
from rltab.offline.fit.verdict import BETTER, CANNOT_TELL, WORSE
from rltab.offline.learners.score_curve import TunedSolution


def _write_report(fit: Fit, writer: Writer) -> None:
    writer.meta["fit"] = fit.to_dict()  # the fields then take their places in it
    write_policy_table(fit.policy, writer, fit.details())
    (writer.path / "summary.txt").write_text(f"{fit!r}\n", "utf-8")
    (writer.path / "report.html").write_bytes(delegate("page", fit))


_STATES = dict.fromkeys(StateTable._fields, array("S")) | {
    "usual": array("S", codes("A")),
    "swaps": array("swaps 3", lambda name, swaps, sizes: codes("A")(name, swaps[:, :2], sizes)),
}
_FIT = {
    "policy": policy_part("policy"),
    "naive_policy": policy_part("naive_policy"),
    "states": nested(Layout(StateTable, _STATES), "states"),
    "next_step": NEXT_STEP,
    "verdict": setting(lambda word: check_choice("verdict", word, (BETTER, WORSE, CANNOT_TELL))),
}
# A reader of format 1 would state assumptions in place of the checks that the verdict rests on.
FIT = Kind("fit", Layout(Fit, _FIT, needs_version_2=lambda _: True), _write_report)
TUNED_SOLUTION = solution_kind(TunedSolution)
