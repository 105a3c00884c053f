from dataclasses import astuple

import pytest

from stream_app.learner.settings import LearnerSettings
from stream_app.models.conventions import Conventional


@pytest.fixture(params=["tree", "boosted"])
def both_models(request, monkeypatch):
    """Runs a test a second time with boosting as the default."""
    if request.param == "boosted":
        defaults = astuple(LearnerSettings(boost=True))
        monkeypatch.setattr(LearnerSettings.__init__, "__defaults__", defaults)
        monkeypatch.setattr(Conventional, "boost", True)
