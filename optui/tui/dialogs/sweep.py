"""Asking which values a sweep should try."""

import re
from dataclasses import dataclass

from optui.errors import OptuiError
from optui.runs.experiment import Plan
from optui.runs.space import parse_space
from optui.tui.dialogs.prompt import Prompt
from optui.tui.drawing import MUTED, line


@dataclass(frozen=True)
class Sweep:
    space: dict[str, tuple[str, ...]]
    budget: int | None

    @classmethod
    def parse(cls, text: str) -> "Sweep":
        """`A=1,2 B=x,y --budget 6`."""
        budget = re.search(r"--budget[ =](\d{1,6})(?!\S)", text)
        words = (text.replace(budget[0], "") if budget else text).split()
        if not words:
            raise OptuiError("Give the values to try, as in NAME=1,2.")
        return cls(parse_space(words), int(budget[1]) if budget else None)


def sweep_prompt(suggestion: str) -> Prompt:
    def check(text: str) -> str:
        sweep = Sweep.parse(text)
        plan = Plan(space=sweep.space, budget=sweep.budget)
        return f"{plan.size:,} of {plan.combinations:,} combinations will be measured."

    about = (
        "NAME=a,b,c for each setting, with spaces between. With --budget N, Optuna chooses N combinations."
    )
    return Prompt("Tune", suggestion, [line((about, MUTED))], check)
