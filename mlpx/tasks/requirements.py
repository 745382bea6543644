"""Conditions on scores, such as `accuracy>=0.9`."""

import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass

from mlpx.errors import RunError, UsageError, quoted
from mlpx.plugins import metric_name
from mlpx.records import Scores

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

    def shortfall(self, scores: Scores) -> str | None:
        """Return why the scores fail the requirement, or None if they meet it."""
        value = scores.get(self.metric)
        if value is not None and COMPARISONS[self.comparison](value, self.bound):
            return None
        found = "undefined" if value is None else f"{value:.6g}"
        return f"{self.metric}{self.comparison}{self.bound:g} is not met: it is {found}."


def check_requirements(texts: Iterable[str], scores: Scores) -> None:
    shortfalls = [Requirement.parse(text).shortfall(scores) for text in texts]
    if any(shortfalls):
        raise RunError(*filter(None, shortfalls))
