"""The options on late labels that `worker` and `learn` share."""

from typing import Any

import click

from stream_app.errors import InputError
from stream_app.job.labels.policy import LABEL_WAIT, LabelPolicy, parse_default, parse_wait
from stream_app.records.spec import RecordSpec


class Wait(click.ParamType):
    name = "wait"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return parse_wait(str(value))
        except InputError as error:
            self.fail(str(error), param, ctx)


label_wait_option = click.option(
    "--label-wait",
    type=Wait(),
    default=LABEL_WAIT,
    help="How long a record waits for its label: a duration in event time, such as 90s, 15m, 3h "
    "or 7d, or a count of its model's further records.",
)
default_label_option = click.option(
    "--default-label",
    metavar="VALUE",
    help="The label of a record whose wait ends without one, such as false or 0.",
)


def label_policy(wait: int | str, default: str | None, spec: RecordSpec) -> LabelPolicy:
    source = click.get_current_context().get_parameter_source("label_wait")
    if default is not None and source is click.core.ParameterSource.DEFAULT:
        raise InputError(
            "With --default-label nothing is learned until its wait ends, so give --label-wait "
            "too: the shortest wait within which nearly all labels come, such as 30m."
        )
    return LabelPolicy(wait, parse_default(default, spec.targets))
