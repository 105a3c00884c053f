"""The learner's settings, shared by the worker, `learn` and the Python classes."""

from dataclasses import dataclass
from typing import Literal

from stream_app.errors import InputError

DEPTH_LIMIT = 64
LEAST_MEMORY = 256 * 1024


@dataclass(frozen=True)
class LearnerSettings:
    grace_period: int = 200
    """Records that a leaf sees between two split attempts."""
    delta: float = 1e-7
    """The accepted chance of a split that the data does not support."""
    tie_threshold: float = 0.05
    """A Hoeffding bound below this settles a tie between two splits."""
    max_depth: int = DEPTH_LIMIT
    memory_budget: int = 32 * 1024 * 1024
    """Logical bytes per model."""
    quantile: float | None = None
    """What a regression predicts, if not the mean."""
    boost: bool = False
    """Also learn the boosted model, which then gives the answers."""
    textbook: bool = False
    """Mean leaves, variance reduction and FIMT-DD's split and prune rules."""

    def __post_init__(self) -> None:
        rules = {
            "grace_period": (1 <= self.grace_period <= 1_000_000, "from 1 to 1,000,000"),
            "delta": (0 < self.delta < 1, "between 0 and 1"),
            "tie_threshold": (0 <= self.tie_threshold <= 1, "from 0 to 1"),
            "quantile": (self.quantile is None or 0 < self.quantile < 1, "between 0 and 1"),
            "max_depth": (0 <= self.max_depth <= DEPTH_LIMIT, f"from 0 to {DEPTH_LIMIT}"),
            "memory_budget": (self.memory_budget >= LEAST_MEMORY, f"{LEAST_MEMORY} bytes or more"),
        }
        for name, (holds, allowed) in rules.items():
            if not holds:
                label = name.replace("_", " ")
                raise InputError(f"The {label} must be {allowed}, not {getattr(self, name)}.")
        if self.textbook and self.quantile:
            raise InputError("A textbook tree predicts the mean, so it takes no quantile.")
        if self.textbook and self.boost:
            raise InputError("A textbook tree cannot be boosted.")

    def task_given(
        self, task: Literal["regression", "classification"] | None
    ) -> Literal["regression", "classification"] | None:
        """A quantile makes the task a regression."""
        if self.quantile and task == "classification":
            raise InputError("A classification has no quantile.")
        return "regression" if self.quantile else task
