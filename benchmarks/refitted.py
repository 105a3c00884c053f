"""LightGBM as a team would run it: 100 trees on one thread, fitted again on all that is known."""

from typing import Any

import lightgbm
import numpy as np
import pandas as pd

TREES = 100
FOR_RARE_EVENTS = {
    "learning_rate": 0.05,
    "num_leaves": 12,
    "min_data_in_leaf": 50,
    "lambda_l2": 10.0,
    "cat_smooth": 50,
}
"""What a careful user would set, since the defaults overfit rare events and sparse counts."""


def for_lightgbm(table: pd.DataFrame) -> pd.DataFrame:
    """Text becomes categories, and a timestamp its calendar fields and the days gone by."""
    columns = []
    for _, column in table.items():
        if column.dtype.kind == "M":
            columns += [getattr(column.dt, part) for part in ("hour", "weekday", "day", "month")]
            columns.append((column - column.iloc[0]).dt.days)
        else:
            columns.append(column.astype(float if column.dtype.kind in "iufb" else "category"))
    return pd.concat(columns, axis=1, ignore_index=True)


def fit_and_predict(
    known: pd.DataFrame, y: np.ndarray, asked: pd.DataFrame, classes: int = 0, **settings: Any
) -> np.ndarray:
    """(rows, 1) means or, if `y` holds the codes of so many classes, (rows, classes) shares."""
    usual = {"verbose": -1, "num_threads": 1, "lambda_l2": 1.0}
    usual["min_data_in_leaf"] = 5 if len(y) < 2000 else 20
    if classes == 2:
        usual["objective"] = "binary"
    elif classes:
        usual |= {"objective": "multiclass", "num_class": classes}
    model = lightgbm.train(usual | settings, lightgbm.Dataset(known, y), TREES)
    said = model.predict(asked, num_threads=1).reshape(len(asked), -1)
    return np.hstack([1 - said, said]) if classes == 2 else said
