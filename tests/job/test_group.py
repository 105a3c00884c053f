import asyncio
from unittest.mock import AsyncMock, Mock

import pytest
from aiokafka import errors
from aiokafka.protocol.commit import OffsetFetchResponse_v3

from stream_app.job.ports import Partition
from stream_app.job.runtime.group import fetch_commit


@pytest.mark.parametrize(
    ("error", "has_moved"),
    [
        (errors.NotCoordinatorError, True),
        (errors.CoordinatorNotAvailableError, True),
        (errors.CoordinatorLoadInProgressError, False),
    ],
)
def test_a_coordinator_that_cannot_answer_does_not_mean_that_nothing_is_committed(error, has_moved):
    response = OffsetFetchResponse_v3(throttle_time_ms=0, topics=[], error_code=error.errno)
    coordinator = AsyncMock(_send_req=AsyncMock(return_value=response), coordinator_dead=Mock())

    with pytest.raises(error) as raised:
        asyncio.run(fetch_commit(coordinator, Partition("trips", 0)))

    assert raised.value.retriable and coordinator.coordinator_dead.called == has_moved
