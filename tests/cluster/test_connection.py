import ssl

import pytest

from stream_app.cluster.connection import Connection
from stream_app.errors import InputError

LOGIN = {"sasl_mechanism": "PLAIN", "sasl_username": "ada", "sasl_password": "open sesame"}
OAUTH = LOGIN | {"sasl_mechanism": "OAUTHBEARER", "oauth_token_url": "https://login.example/token"}


@pytest.mark.parametrize(
    ("settings", "protocol"),
    [
        ({}, "PLAINTEXT"),
        ({"tls": True}, "SSL"),
        (LOGIN, "SASL_SSL"),
        ({**LOGIN, "tls": False}, "SASL_PLAINTEXT"),
    ],
)
def test_a_password_travels_bare_only_on_request(settings, protocol):
    assert Connection(**settings).client_options()["security_protocol"] == protocol


def test_secrets_show_in_no_repr():
    connection = Connection(**LOGIN, tls_key_password="open sesame")

    assert "sesame" not in f"{connection} {connection.client_options()}"
    assert connection.client_options()["sasl_plain_password"] == "open sesame"


def test_an_authority_need_not_meet_the_stricter_rules_of_python_3_13(monkeypatch):
    strict = ssl.create_default_context()
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    monkeypatch.setattr(ssl, "create_default_context", lambda cafile: strict)

    context = Connection(tls=True).ssl_context

    assert not context.verify_flags & ssl.VERIFY_X509_STRICT
    assert context.check_hostname and context.verify_mode == ssl.CERT_REQUIRED


def test_servers_are_read_as_people_paste_them():
    connection = Connection("SASL_SSL://one:9093, two,[::1]:9094")
    assert connection.servers == ["one:9093", "two:9092", "[::1]:9094"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"bootstrap_servers": "localhost:port"}, "host:port"),
        ({"bootstrap_servers": "ada:sesame@localhost:9092"}, "check 'localhost:9092'"),
        ({"app_id": "my app"}, "app id 'my app'"),
        ({"sasl_username": "ada"}, "SASL needs"),
        ({**LOGIN, "sasl_mechanism": "GSSAPI"}, "must be one of"),
        ({**LOGIN, "sasl_mechanism": "OAUTHBEARER"}, "needs --oauth-token-url"),
        ({**OAUTH, "oauth_token_url": "http://login.example/token"}, "unencrypted"),
        ({**OAUTH, "oauth_extension": ["cluster"]}, "NAME=VALUE"),
        ({**OAUTH, "sasl_mechanism": "PLAIN"}, "need --sasl-mechanism OAUTHBEARER"),
        ({**LOGIN, "sasl_mechanism": "AWS_MSK_IAM"}, "not a user"),
        ({"tls_key": __file__}, "needs its certificate"),
        ({"tls": False, "tls_ca": __file__}, "--no-tls cannot"),
        ({"tls_ca": __file__}, "holds no certificates"),
        ({"tls_cert": __file__}, "must be a PEM certificate"),
    ],
)
def test_unusable_settings_name_the_cause(settings, cause):
    with pytest.raises(InputError, match=cause):
        Connection(**settings)
