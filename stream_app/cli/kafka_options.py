"""The options of every command that talks to Kafka."""

from pathlib import Path

import click

from stream_app.cli.options import option_group
from stream_app.cluster.connection import MECHANISMS, Connection

PEM_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

kafka_options = option_group(
    "connection",
    Connection,
    click.option(
        "--bootstrap-servers",
        default=Connection.bootstrap_servers,
        help="Kafka brokers as host:port, with commas between them.",
    ),
    click.option(
        "--app-id", default=Connection.app_id, help="The prefix of the app's topics and groups."
    ),
    click.option(
        "--tls/--no-tls",
        default=None,
        help="Encrypt the connection. On once any TLS or SASL option is given.",
    ),
    click.option("--tls-ca", type=PEM_FILE, help="Authorities to trust in place of the system's."),
    click.option("--tls-cert", type=PEM_FILE, help="The client's certificate, for mutual TLS."),
    click.option("--tls-key", type=PEM_FILE, help="Its key, unless the certificate holds it."),
    click.option("--tls-key-password", help="The key's password. Prefer the variable."),
    click.option(
        "--sasl-mechanism",
        type=click.Choice(MECHANISMS, case_sensitive=False),
        help="How to log in.",
    ),
    click.option("--sasl-username", help="The user, or the OAuth client's id."),
    click.option("--sasl-password", help="Its password or secret. Prefer the variable."),
    click.option("--oauth-token-url", help="The OIDC provider's token endpoint, for OAUTHBEARER."),
    click.option("--oauth-scope", help="The scope to ask a token for."),
    click.option(
        "--oauth-extension",
        multiple=True,
        help="NAME=VALUE to send to Kafka with the token. May be repeated.",
    ),
    click.option("--aws-region", help="For AWS_MSK_IAM, if the brokers' names hold none."),
)

partitions_option = click.option(
    "--partitions",
    type=click.IntRange(1, 1024),
    default=6,
    help="Partitions of each topic that has to be created.",
)
