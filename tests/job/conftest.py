from contextlib import closing

import pytest

from tests.job.harness import App


@pytest.fixture
def app(kafka, app_id, tmp_path, wait_for):
    with closing(App(kafka, app_id, tmp_path, wait_for)) as app:
        yield app
    for worker in app.workers:
        print(f"--- {worker.child.log.name}\n{worker.child.output[-4000:]}")  # shown on failure
