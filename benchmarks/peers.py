"""The real data sets, and the peers' trees with the help that they need to run on them."""

import json
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import vowpalwabbit
from platformdirs import user_cache_path
from river import preprocessing, tree

from stream_app.cluster.java import find_java

MOA_TREE = "trees.FIMTDD -s VarianceReductionSplitCriterion"
MOA_BOOSTING = "meta.StreamingGradientBoostedRegression"
ONE_HOT = 20
"""The most frequent categories of a column that get a column of their own."""


@dataclass(frozen=True)
class DataSet:
    name: str
    path: Path
    targets: list[str]
    classifies: bool
    best: float
    """The lowest error of river's and MOA's trees, with labels at once."""
    time_column: str | None
    time_format: str | None

    def table(self, rows: int | None = None) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The features, as a user's frame would hold them, and the targets."""
        frame = pd.read_csv(self.path, nrows=rows, keep_default_na=False, na_values=[""])
        frame = frame.dropna(subset=self.targets)
        if self.time_column:
            when = pd.to_datetime(frame[self.time_column], format=self.time_format)
            frame[self.time_column] = when
        return frame.drop(columns=self.targets), frame[self.targets]

    def with_help(self, features: pd.DataFrame) -> pd.DataFrame:
        """Calendar fields in place of the timestamp, and gaps filled."""
        if self.time_column:
            when = features[self.time_column].dt
            parts = {f"its {part}": getattr(when, part) for part in ("hour", "weekday", "month")}
            features = features.drop(columns=self.time_column).assign(**parts)
        return features.fillna(features.median(numeric_only=True)).fillna("missing")

    def river_trees(self, record: dict) -> list:
        """For records like this one. The first is the plain Hoeffding tree."""
        if self.classifies:
            nominal = [name for name, value in record.items() if isinstance(value, str)]
            adaptive = tree.HoeffdingAdaptiveTreeClassifier(nominal_attributes=nominal, seed=0)
            return [tree.HoeffdingTreeClassifier(nominal_attributes=nominal), adaptive]
        if len(self.targets) > 1:
            return [preprocessing.StandardScaler() | tree.ISOUPTreeRegressor()]
        kinds = tree.HoeffdingTreeRegressor(), tree.HoeffdingAdaptiveTreeRegressor(seed=0)
        return [preprocessing.StandardScaler() | kind for kind in kinds]

    def for_river(self, rows: int | None = None) -> tuple[list[dict], list]:
        features, targets = self.table(rows)
        features = self.with_help(features)
        numbers = features.select_dtypes("number")
        records = (features if self.classifies else numbers).to_dict("records")
        for name in () if self.classifies else features.columns.difference(numbers.columns):
            common = set(features[name].value_counts().index[:ONE_HOT])
            for record, label in zip(records, features[name], strict=True):
                record.update({f"{name}={other}": float(other == label) for other in common})
        several = len(self.targets) > 1
        return records, targets.to_dict("records") if several else targets.iloc[:, 0].tolist()


def data_sets(folder: Path | None) -> Iterator[DataSet]:
    """`datasets.json` lists the folder's sets, and `peers.json` the peers' errors on them."""
    if folder is None:
        return
    peers = json.loads((folder / "peers.json").read_text())
    for entry in json.loads((folder / "datasets.json").read_text()):
        if (name := entry["name"]) in peers:
            path, classifies = folder / f"{name}.csv.gz", entry["task"] == "classification"
            times = entry["time_column"], entry["time_format"]
            yield DataSet(name, path, entry["targets"], classifies, peers[name]["best"], *times)


def river_predictions(model, records: list[dict], targets: list, delay: int = 0) -> list:
    predictions = []
    for row, record in enumerate(records):
        predictions.append(model.predict_one(record))
        if row >= delay:
            model.learn_one(records[row - delay], targets[row - delay])
    return predictions


def vowpal_wabbit(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Seconds and RMSE of its own loop over a text file, with all products of two features."""
    features = " ".join(f"{column}:%.6g" for column in range(x.shape[1]))
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(rows := Path(folder, "rows"), np.column_stack([y, x]), f"%.6g |x {features}")
        start = time.perf_counter()
        model = vowpalwabbit.Workspace(arg_list=["--quiet", "-q", "xx", "-d", str(rows)])
        seconds, loss = time.perf_counter() - start, model.get_sum_loss()
        model.finish()
    return seconds, (loss / len(y)) ** 0.5


def _moa_jar() -> Path:
    """From the wheel of CapyMOA, which is not installed: it would bring PyTorch along."""
    folder = user_cache_path("treewire") / "moa"
    if not any(folder.glob("*.whl")):
        fetch = [
            sys.executable,
            "-m",
            "pip",
            "download",
            "-q",
            "--no-deps",
            "-d",
            folder,
            "capymoa",
        ]
        subprocess.run(fetch, check=True)
    with zipfile.ZipFile(max(folder.glob("*.whl"))) as wheel:
        (jar,) = (name for name in wheel.namelist() if name.endswith("moa.jar"))
        return Path(wheel.extract(jar, folder))


def moa(learner: str, x: np.ndarray, y: np.ndarray, warm_up: int = 100_000) -> tuple[float, float]:
    """Seconds and MAE, predicting then learning, in a warm JVM with the rows in memory."""
    with tempfile.TemporaryDirectory() as folder:
        rows = Path(folder, "rows")
        np.column_stack([x, y]).astype(">f8").tofile(rows)
        source = Path(__file__).with_name("MoaPeer.java")
        command = [find_java(), "-Xmx8g", "-cp", _moa_jar(), source, rows]
        command += [str(x.shape[1]), learner, str(warm_up)]
        seconds, error = subprocess.check_output(command, text=True).split()[-2:]
    return float(seconds), float(error)
