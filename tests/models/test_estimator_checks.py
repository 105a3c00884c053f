"""scikit-learn's and river's own checks of an estimator, on all four classes."""

import pytest
from river import checks
from sklearn.utils.estimator_checks import check_estimator

from stream_app import BoostedClassifier, BoostedRegressor, TreeClassifier, TreeRegressor

every_class = pytest.mark.parametrize(
    "kind", [TreeRegressor, TreeClassifier, BoostedRegressor, BoostedClassifier]
)

SCIKIT_LEARN_EXCEPTIONS = {
    "check_do_not_raise_errors_in_init_or_set_params": (
        "A model can answer as soon as it is made, as river requires, so a bad parameter is "
        "refused then."
    ),
    "check_sample_weight_equivalence_on_dense_data": (
        "A stream model depends on the order and number of its rows, and repeating a row "
        "changes both."
    ),
    "check_estimators_empty_data_messages": (
        "Any feature may be missing, so rows with none are learned. A table with no rows is "
        "refused."
    ),
    "check_complex_data": "Complex numbers are refused, in other words than the check looks for.",
}
SCIKIT_LEARN_EXCEPTIONS["check_sample_weight_equivalence_on_sparse_data"] = SCIKIT_LEARN_EXCEPTIONS[
    "check_sample_weight_equivalence_on_dense_data"
]
NOT_RUN = {"check_array_api_input"}
"""scikit-learn runs it only if SciPy was imported in its experimental array API mode."""


@every_class
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks_pass_but_for_the_listed_ones(kind):
    results = check_estimator(kind(), on_fail=None, on_skip=None)
    others = {r["check_name"]: r["exception"] for r in results if r["status"] != "passed"}
    assert len(results) > 50
    assert others.keys() - NOT_RUN == SCIKIT_LEARN_EXCEPTIONS.keys(), others


@every_class
def test_all_of_rivers_checks_pass(kind):
    model, ran = kind(), set()
    for check in checks.yield_checks(model):
        check(model.clone())
        ran.add(check.__name__)
    assert {"check_learn_one", "check_bounded_memory_growth"} <= ran  # they need to know its kind
