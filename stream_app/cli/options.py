"""Options that several commands share, and the learner's among them."""

import dataclasses
import functools
import re
from collections.abc import Callable
from typing import Any

import click

from stream_app.learner.settings import LearnerSettings

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def option_group(argument: str, shape: Any, *options: Decorator) -> Decorator:
    """Adds options named after the fields of a dataclass, and passes them as one `argument`."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def gather(**given: Any) -> Any:
            names = given.keys() & {field.name for field in dataclasses.fields(shape)}
            fields = {name: given.pop(name) for name in names}
            return function(**given, **{argument: shape(**fields)})

        decorated: Callable[..., Any] = gather
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


class Size(click.ParamType):
    """Bytes, or a number with KB, MB or GB, each 1,024 of the one before."""

    name = "size"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *(?:([KMG])I?)?B?", str(value).strip().upper())
        if not match:
            self.fail(f"{value!r} is not a size such as 32MB.", param, ctx)
        return int(float(match[1]) * 1024 ** " KMG".index(match[2] or " "))


learner_options = option_group(
    "settings",
    LearnerSettings,
    click.option(
        "--grace-period",
        default=LearnerSettings.grace_period,
        help="Records that a leaf sees between two split attempts.",
    ),
    click.option(
        "--delta",
        default=LearnerSettings.delta,
        help="The accepted chance of a split that the data does not support.",
    ),
    click.option(
        "--tie-threshold",
        default=LearnerSettings.tie_threshold,
        help="A Hoeffding bound below this settles a tie between two splits.",
    ),
    click.option("--max-depth", default=LearnerSettings.max_depth, help="The tree's depth limit."),
    click.option(
        "--memory-budget",
        type=Size(),
        default=f"{LearnerSettings.memory_budget // 2**20}MB",
        help="The most memory that one model holds.",
    ),
    click.option(
        "--quantile", type=float, help="Predict this quantile, such as 0.9, and not the mean."
    ),
    click.option(
        "--boost",
        is_flag=True,
        help="Also learn the boosted model, which is more accurate and gives the answers.",
    ),
    click.option(
        "--textbook",
        is_flag=True,
        help="Mean leaves, variance reduction and FIMT-DD's split and prune rules.",
    ),
)
