"""Adding to a fit what its `Request` asks for."""

from dataclasses import replace

from rltab.core.policy import Policy
from rltab.offline.decisions.budgeting import Budgeted
from rltab.offline.decisions.judges import Judge
from rltab.offline.decisions.request import Request
from rltab.offline.decisions.subgroups import subgroup_gains
from rltab.offline.fit.result import Fit
from rltab.offline.fit.verdict import CANNOT_TELL, nil


def as_requested(
    fit: Fit,
    request: Request,
    judge: Judge,
    policy: Policy,
    policies: list[Policy],
    budgeted: Budgeted | None,
) -> Fit:
    """Add the subgroups' gains and the budget's curve, for the `policy` that the `judge` judged."""
    groups = subgroup_gains(judge, request.subgroups, fit.gain.delta, policy, policies)
    fit = replace(fit, baseline_name=request.baseline_name, subgroups=groups)
    if budgeted is None:
        return fit
    budget, notes = budgeted.result(judge, fit.gain), []
    if budgeted.meter.estimand.gamma < 1:
        notes.append("Episodes have no end and no horizon, so spend is discounted as rewards are.")
    return replace(fit, budget=budget, notes=(*fit.notes, *notes))


def as_the_baseline(fit: Fit) -> Fit:
    """Return the fit of a policy that is its own baseline, though the splits' policies differed."""
    gain = replace(nil(fit.gain), notes=())  # which may speak of a widened interval
    return replace(
        fit, value=fit.baseline, gain=gain, verdict=CANNOT_TELL, sensitivity=None,
        reason="The best policy that was found is the baseline itself.",
        subgroups=tuple(each._replace(gain=nil(each.gain)) for each in fit.subgroups),
    )  # fmt: skip
