"""A classifier's probabilities in SQL, from the final scores `s<n>`."""

from stream_app.snapshots.columns import Column, detail_columns
from stream_app.snapshots.exports.dialects import Dialect
from stream_app.snapshots.exports.sql_arithmetic import exp, greatest, total
from stream_app.snapshots.exports.sql_inputs import Step
from stream_app.snapshots.format import Document


def probability_steps(
    document: Document, answers: Step, sql: Dialect
) -> tuple[dict[str, Step], dict[Column, str]]:
    """The softmax's steps, and the results that read them.

    The steps overwrite the scores, so they work out each target's class first, and carry it along.
    """
    steps: dict[str, Step] = {"classes": {}, "powers": {}, "totals": {}}
    results = {}
    for place, (target, outputs) in enumerate(document.outputs_by_target().items()):
        shares = scores = [f"s{output}" for output in outputs]
        if document.sharpness is not None:
            answer, common, sharpness = f"a{place}", f"m{place}", sql.number(document.sharpness)
            carried = {name: name for name in (*scores, answer)}
            steps["classes"] |= carried | {answer: answers[target], common: greatest(scores, sql)}
            steps["powers"] |= carried | {
                score: exp(f"{sharpness} * ({score} - {common})", sql) for score in scores
            }
            steps["totals"] |= carried | {common: total(scores)}
            results[Column.of(target)], shares = answer, [f"{s} / {common}" for s in scores]
        classes = [document.outputs[output].label for output in outputs]
        results |= zip(detail_columns(target, classes), shares, strict=True)
    return steps, results
