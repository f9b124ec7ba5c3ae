"""The public `fit`, which also reads its log."""

from typing import Any

from rltab.core import checks
from rltab.core.errors import InputError
from rltab.core.log import Log
from rltab.offline.fitting import fit_log
from rltab.offline.result import Fit
from rltab.ope.question import Question, Range


def fit(
    log: Any,
    *,
    gamma: float = 0.99,
    horizon: int | None = None,
    delta: float = 0.05,
    reward_range: Range | None = None,
    value_range: Range | None = None,
    seed: int = 0,
    **reading: Any,
) -> Fit:
    """Find a policy from a log, and say how much better it is than what was logged.

    `log` is a `Log`, or anything that `read_log` takes, with its keywords. The policy comes from
    the whole log. Its value, gain and verdict come from repeating the whole procedure on each
    half, and judging each half's policy on the other. Give `reward_range` if rewards can occur
    that the log does not show. The same `seed` gives the same fit.
    """
    seed = checks.whole_number("seed", seed)
    checks.check_gamma(gamma)  # before a long read
    if not isinstance(log, Log):
        from rltab.io.read import read_log

        log = read_log(log, **reading)
    elif reading:
        raise InputError(
            f"fit has no setting {next(iter(reading))!r}; read_log's keywords apply only to a file "
            "or a table"
        )
    question = Question.about(
        log, gamma=gamma, horizon=horizon, delta=delta, reward_range=reward_range,
        value_range=value_range,
    )  # fmt: skip
    return fit_log(log, question, seed)
