"""The result of testing one assumption against the log."""

from dataclasses import dataclass

# Each test's chance of a false alarm. Those that apply to one log total about 5% at most.
LEVEL = 0.01
# Where tests share a level, the part for those that are aimed at the likeliest fault.
AIMED = 0.75


@dataclass(frozen=True, kw_only=True)
class Check:
    """One test. `assumption` is what was tested, and `finding` says what was seen if it failed.

    `needed` is False if the estimator that gave the verdict does without the assumption.
    `p_value` is None if the log could not test it.
    """

    name: str
    assumption: str
    passed: bool
    p_value: float | None
    finding: str = ""
    remedy: str = ""
    needed: bool = True

    @classmethod
    def of(
        cls,
        name: str,
        assumption: str,
        p: float | None,
        finding: str,
        remedy: str,
        level: float = LEVEL,
    ) -> "Check":
        if p is None or p >= level:
            return cls(name=name, assumption=assumption, passed=True, p_value=p)
        return cls(
            name=name,
            assumption=assumption,
            passed=False,
            p_value=p,
            finding=finding,
            remedy=remedy,
        )

    @property
    def withholds(self) -> bool:
        """Whether it stands in the way of a verdict."""
        return self.needed and not self.passed

    @property
    def status(self) -> str:
        if self.passed:
            return "passed" if self.p_value is not None else "too little data to test"
        return "failed" if self.needed else "failed, but not needed"

    @property
    def message(self) -> str:
        """The finding and the remedy, as sentences."""
        return f"{self.finding} {self.remedy}" if self.needed else self.finding


def worst_of(first: tuple[Check, ...], second: tuple[Check, ...]) -> tuple[Check, ...]:
    """Join two policies' tests of the same assumptions. Each fails if it fails for either."""
    failed = {check.assumption: check for check in second if check.withholds}
    joined = (check if check.withholds else failed.pop(check.assumption, check) for check in first)
    known = {check.assumption for check in first}
    return (*joined, *(check for name, check in failed.copy().items() if name not in known))
