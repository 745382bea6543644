"""Conditions on scores, such as `accuracy>=0.9`."""

import operator
import re
from dataclasses import dataclass

from mlpx.errors import UsageError, quoted
from mlpx.plugins import metric_name

COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


@dataclass(frozen=True)
class Requirement:
    """A bound that a score must meet."""

    metric: str
    comparison: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        match = re.fullmatch(
            r"\s*([\w.-]+)\s*([<>]=?)\s*(-?(?:\d+\.?\d*|\.\d+)(?:e-?\d+)?)\s*", text
        )
        if not match:
            raise UsageError(
                f"a requirement is a metric, a comparison and a number, not {quoted(text)}.",
                "Quote it, or the shell takes > for a redirection: 'accuracy>=0.97'",
            )
        return cls(metric_name(match[1]), match[2], float(match[3]))

    def verdict(self, value: float | None) -> tuple[bool, str]:
        """Return whether a score meets the requirement, and a sentence that says so."""
        met = value is not None and COMPARISONS[self.comparison](value, self.bound)
        found = "undefined" if value is None else f"{value:.6g}"
        outcome = "is met" if met else "is not met"
        return met, f"{self.metric}{self.comparison}{self.bound:g} {outcome}: it is {found}."
