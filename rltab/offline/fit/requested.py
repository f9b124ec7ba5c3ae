"""Adding to a fit what its `Request` asks for."""

from dataclasses import replace

from rltab.core.policy import Policy
from rltab.offline.decisions.budgeting import Budgeted
from rltab.offline.decisions.judges import Judge
from rltab.offline.decisions.request import Request
from rltab.offline.decisions.subgroups import subgroup_gains
from rltab.offline.fit.result import Fit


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
    if request.baseline is None and budget.logged > budget.cap:
        notes.append(
            "Logged practice spent more than the budget allows. For the gain over a cheaper "
            "policy, such as one action for all, name it with baseline= (--baseline)."
        )
    return replace(fit, budget=budget, notes=(*fit.notes, *notes))
