"""Getting and renewing tokens. test_security.py logs in to a real broker with them."""

import asyncio
import base64
import logging
import os
import time
from urllib.parse import parse_qsl, urlsplit

import pytest

from stream_app.cluster.aio import aiokafka_options
from stream_app.cluster.connection import Connection
from stream_app.cluster.tokens import TokenError
from stream_app.errors import InputError
from tests.cluster.token_server import TokenServer

SECRET = "open:sesame +%"
MSK = "b-1.trips.abc123.c2.kafka.eu-north-1.amazonaws.com:9098"


def test_a_token_is_renewed_early_and_outlasts_an_outage_of_its_provider(monkeypatch):
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now)
    with TokenServer(SECRET) as server:
        login = {"sasl_mechanism": "OAUTHBEARER", "sasl_username": "ada", "sasl_password": SECRET}
        tokens = Connection(**login, oauth_token_url=server.url).tokens
        first = tokens.token()
        now += 0.4 * server.LIFETIME
        assert tokens.token() == first
        now += 0.2 * server.LIFETIME
        assert (second := tokens.token()) != first

        server.is_down = True
        now += 0.9 * server.LIFETIME
        assert tokens.token() == second
        now += 0.2 * server.LIFETIME
        with pytest.raises(TokenError, match="503") as raised:
            tokens.token()
        assert raised.value.may_pass


@pytest.fixture
def made_up_aws(monkeypatch):
    """Static credentials, so that the signer asks nothing of any other machine."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUPKEY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-sesame")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "session-sesame")


def test_both_kafka_libraries_get_a_token_that_aws_signed_for_msk(made_up_aws, caplog):
    connection = Connection(MSK, sasl_mechanism="AWS_MSK_IAM")
    options = connection.client_options()
    with caplog.at_level(logging.DEBUG):
        token = options["sasl_oauth_token_provider"].token()

    assert (options["security_protocol"], options["sasl_mechanism"]) == ("SASL_SSL", "OAUTHBEARER")
    assert asyncio.run(aiokafka_options(connection)["sasl_oauth_token_provider"].token()) == token
    signed = dict(parse_qsl(urlsplit(base64.urlsafe_b64decode(f"{token}==").decode()).query))
    assert signed["Action"] == "kafka-cluster:Connect" and signed["X-Amz-Signature"]
    key, _, region, *_ = signed["X-Amz-Credential"].split("/")
    assert (key, region) == ("MADEUPKEY", "eu-north-1")
    assert "sesame" not in caplog.text


def test_msk_behind_another_name_needs_its_region(made_up_aws):
    with pytest.raises(InputError, match="--aws-region"):
        Connection("kafka.example:9098", sasl_mechanism="AWS_MSK_IAM")
    assert Connection(sasl_mechanism="AWS_MSK_IAM", aws_region="eu-north-1").tokens.token()
