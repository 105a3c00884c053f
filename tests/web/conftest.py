from contextlib import closing

import pytest

from stream_app.cluster.subscription import CaughtUp
from tests.web.serving import Site


@pytest.fixture
def site():
    with closing(Site()) as site:
        site.apply(CaughtUp())
        yield site
