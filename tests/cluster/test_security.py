"""Against one real broker whose listeners demand TLS, client certificates, passwords or tokens."""

import json
import logging
import time
from dataclasses import asdict, replace
from urllib.request import urlopen

import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from kafka import admin as kafka_admin

import stream_app
from stream_app.cluster.broker import LocalKafka
from stream_app.cluster.clients import open_admin
from stream_app.cluster.connection import Connection
from stream_app.cluster.inspection import inspect
from stream_app.cluster.processes import free_ports
from stream_app.cluster.rights import GROUPS, TOPIC_RIGHTS
from stream_app.cluster.subscription import current_snapshots
from stream_app.cluster.topics import SETTINGS, ensure_topics
from stream_app.errors import TreewireError
from tests.cluster.token_server import TokenServer

pytestmark = pytest.mark.kafka

PASSWORD = "open-sesame"
USERS = [*TOPIC_RIGHTS, "check"]  # each command logs in under its own name
LISTENERS = {"TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_SSL", "BARE": "SASL_PLAINTEXT"}
MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]
WAYS_IN = ["TLS", "MUTUAL", *MECHANISMS, "BARE"]


def write_identity(path, authority, name, password=None):
    """A key and its certificate in one file. Java reads keys only as PKCS #8."""
    issued = authority.issue_cert("127.0.0.1", common_name=name)
    key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(password.encode())
        if password
        else serialization.NoEncryption(),
    )
    path.write_bytes(key + issued.cert_chain_pems[0].bytes())
    return path


class GuardedKafka:
    def __init__(self, folder, tokens):
        self.tokens = tokens
        self.folder, self.authority, self.ca = folder, trustme.CA(), folder / "ca.pem"
        self.authority.cert_pem.write_to_path(self.ca)
        security = "org.apache.kafka.common.security"
        passwords = " ".join(f'user_{user}="{PASSWORD}"' for user in USERS)
        plain = f"{security}.plain.PlainLoginModule required {passwords};"
        scram = f"{security}.scram.ScramLoginModule required;"
        oauth = "listener.name.login.oauthbearer"
        properties = {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",  # whoever uses PLAINTEXT or TLS without a login
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": write_identity(folder / "kafka.pem", self.authority, "kafka"),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.ca,
            "ssl.principal.mapping.rules": "RULE:.*CN=([^,]+).*/$1/",
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.login.sasl.enabled.mechanisms": ",".join(MECHANISMS),
            "listener.name.login.plain.sasl.jaas.config": plain,
            "listener.name.login.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.login.scram-sha-512.sasl.jaas.config": scram,
            f"{oauth}.sasl.jaas.config": f"{security}.oauthbearer.OAuthBearerLoginModule required;",
            f"{oauth}.sasl.server.callback.handler.class": (
                f"{security}.oauthbearer.OAuthBearerValidatorCallbackHandler"
            ),
            f"{oauth}.connections.max.reauth.ms": 3_600_000,  # a session ends with its token
            "sasl.oauthbearer.jwks.endpoint.url": tokens.keys_url,
            "sasl.oauthbearer.expected.audience": "kafka",
            "sasl.oauthbearer.expected.issuer": tokens.url,
            "listener.name.bare.sasl.enabled.mechanisms": "PLAIN",
            "listener.name.bare.plain.sasl.jaas.config": plain,
        }
        allowed = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={tokens.keys_url}"
        self.kafka = LocalKafka(properties=properties, listeners=LISTENERS, java_options=[allowed])

    def administrator(self, app_id="treewire"):
        return Connection(self.kafka.bootstrap_servers, app_id)

    def login(self, way, user, app_id="treewire"):
        address = self.kafka.nodes[0].address(way if way in LISTENERS else "LOGIN")
        connection = Connection(address, app_id, tls_ca=self.ca)
        if way == "TLS":
            return connection
        if way == "MUTUAL":
            path = self.folder / f"{app_id}-{user}.pem"
            if not path.exists():
                write_identity(path, self.authority, user, PASSWORD)
            return replace(connection, tls_cert=path, tls_key_password=PASSWORD)
        if way == "OAUTHBEARER":
            login = {"sasl_mechanism": way, "sasl_username": user, "sasl_password": PASSWORD}
            return replace(
                connection, **login, oauth_token_url=self.tokens.url, oauth_scope="kafka"
            )
        if way == "BARE":
            connection, way = replace(connection, tls=False, tls_ca=None), "PLAIN"
        return replace(connection, sasl_mechanism=way, sasl_username=user, sasl_password=PASSWORD)

    def grant(self, user, *rights):
        """Each right is (operation, kind of resource, its name)."""
        acls = [
            kafka_admin.ACL(
                f"User:{user}",
                "*",
                kafka_admin.ACLOperation[operation],
                kafka_admin.ACLPermissionType.ALLOW,
                kafka_admin.ResourcePattern(kafka_admin.ResourceType[kind], name),
            )
            for operation, kind, name in rights
        ]
        with open_admin(self.administrator()) as admin:
            assert not admin.create_acls(acls)["failed"]

    def grant_listed(self, command, app_id, user=None):
        rights = [
            (operation, "TOPIC", f"{app_id}.{role}")
            for role, operations in TOPIC_RIGHTS[command].items()
            for operation in operations
        ]
        if command in GROUPS:
            rights.append(("READ", "GROUP", GROUPS[command].format(app_id=app_id)))
        self.grant(user or command, *rights)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    tokens = TokenServer(PASSWORD)
    guarded = GuardedKafka(tmp_path_factory.mktemp("certificates"), tokens)
    with tokens, guarded.kafka:
        with open_admin(guarded.administrator()) as admin:
            for mechanism in ("SCRAM-SHA-256", "SCRAM-SHA-512"):
                admin.alter_user_scram_credentials(
                    [
                        kafka_admin.UserScramCredentialUpsertion(user, mechanism, PASSWORD)
                        for user in USERS
                    ]
                )
        yield guarded


def variables(connection):
    settings = asdict(connection).items()
    return {
        f"TREEWIRE_{name.upper()}": str(value)
        for name, value in settings
        if value not in (None, ())
    }


def problems(connection, *commands):
    findings = inspect(connection, commands)
    return {finding.subject: finding.text for finding in findings if finding.level == "problem"}


@pytest.mark.parametrize("way", WAYS_IN)
def test_subscribe_logs_in_and_logs_no_secret(guarded, way, app_id, publish, caplog):
    guarded.grant_listed("watch", app_id)
    publish(guarded.administrator(app_id), ("stream/trips", 3))

    with caplog.at_level(logging.DEBUG):
        settings = asdict(guarded.login(way, "watch", app_id))
        assert [tree.version for tree in stream_app.subscribe(**settings, timeout=0)] == [3]

    assert "with configuration" in caplog.text
    assert not any(secret in caplog.text for secret in [PASSWORD, *guarded.tokens.issued])


@pytest.mark.parametrize("way", ["MUTUAL", "PLAIN", "SCRAM-SHA-512", "OAUTHBEARER"])
def test_every_command_works_on_an_administrators_topics_with_only_its_listed_rights(
    guarded, way, app_id, treewire, start_treewire, wait_for, tmp_path
):
    for command in TOPIC_RIGHTS:
        guarded.grant_listed(command, app_id)
    ensure_topics(guarded.administrator(app_id), SETTINGS, partitions=2)
    trips = tmp_path / "trips.csv"
    trips.write_text("km,minutes\n" + "".join(f"{km},{2 * km}\n" for km in range(300)) + "7,\n")

    def run(command, *arguments, user=None):
        login = variables(guarded.login(way, user or command, app_id))
        result = treewire(command, *arguments, **login)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def start(command, *arguments):
        login = variables(guarded.login(way, command, app_id))
        running.append(start_treewire(command, *arguments, **login))

    def served():
        assert all(child.running for child in running)
        try:
            with urlopen(f"http://127.0.0.1:{ports[0]}/models") as response:
                return response.read().decode()
        except OSError:
            return ""

    def published():
        assert all(child.running for child in running)
        trees = current_snapshots(guarded.administrator(app_id)).values()
        return {tree.learner: tree.records for tree in trees}

    running, ports = [], free_ports(2)
    start("serve", "--http-port", ports[0])
    start("worker", "--target=minutes", "--predict", "--snapshot-interval=0.2",
          "--data-dir", tmp_path / "data", "--http-port", ports[1])  # fmt: skip
    start("rebuild", "--every=0.5", "--data-dir", tmp_path / "windows")
    run("send", trips)
    wait_for(lambda: published() == {"stream": 300, "id3": 300})
    wait_for(lambda: "default" in served())

    assert json.loads(run("show", "--json"))["records"] == 300
    assert "default" in run("watch", "--count=1")
    assert "problem" not in run("check", "--for=worker", user="worker")
    if way == "OAUTHBEARER":  # the broker ends every session that these tokens opened
        expiry = time.time() + TokenServer.LIFETIME
        wait_for(lambda: time.time() > expiry)
        run("send", trips)
        wait_for(lambda: published() == {"stream": 600, "id3": 600})
        wait_for(lambda: "600" in served())
    run("models", "delete", "default")
    wait_for(lambda: not published())
    for child in running:
        child.stop()
        assert child.process.returncode == 0
        assert PASSWORD not in child.output


def test_check_names_missing_rights_and_the_topics_to_make(guarded, app_id, wait_for):
    ensure_topics(guarded.administrator(app_id), ["blocks", "snapshots"], partitions=1)
    rights = [("DESCRIBE", "TOPIC", f"{app_id}.{role}") for role in ("blocks", "windows")]
    guarded.grant("check", *rights)
    connection = guarded.login("PLAIN", "check", app_id)
    wait_for(lambda: "lacks" in problems(connection, "rebuild")[f"{app_id}.blocks"])

    found = problems(connection, "rebuild")

    assert found[f"{app_id}.blocks"] == "this user lacks READ"
    assert "cannot be seen; needs" in found[f"{app_id}.snapshots"]
    assert "make it with cleanup.policy=compact" in found[f"{app_id}.windows"]
    assert found[f"group {app_id}.rebuild"] == "this user lacks READ"
    with pytest.raises(TreewireError, match="may not create it"):
        ensure_topics(connection, ["windows"], partitions=1)
    with pytest.raises(TreewireError, match=f"no rights on the topic {app_id}.snapshots"):
        next(stream_app.subscribe(**asdict(connection)))


def test_each_wrong_way_in_is_one_sentence_that_names_the_cause(guarded, start_treewire, tmp_path):
    stranger, other_ca = trustme.CA(), tmp_path / "other-ca.pem"
    stranger.cert_pem.write_to_path(other_ca)
    forged = write_identity(tmp_path / "forged.pem", stranger, "watch")
    tls, mutual, plain, scram, bare = (
        guarded.login(way, "watch") for way in ("TLS", "MUTUAL", "PLAIN", "SCRAM-SHA-256", "BARE")
    )
    oauth = guarded.login("OAUTHBEARER", "watch")
    misnamed = tls.bootstrap_servers.replace("127.0.0.1", "localhost")
    (tmp_path / "trips.csv").write_text("km,minutes\n1,2\n")
    worker = ["worker", "--data-dir", tmp_path / "data", "--http-port", *free_ports(1)]
    serve = ["serve", "--http-port", *free_ports(1)]
    cases = [
        (worker, replace(plain, sasl_password="sesame-seed"), "refused the user 'watch'"),
        (serve, replace(scram, sasl_password="sesame-seed"), "refused the user 'watch'"),
        (
            ["rebuild", "--data-dir", tmp_path / "windows"],
            replace(tls, tls_ca=other_ca),
            "is not trusted",
        ),
        (["send", tmp_path / "trips.csv"], replace(mutual, tls_cert=None), "client certificate"),
        (["watch"], replace(mutual, tls_cert=forged), "client certificate"),
        (["show"], replace(tls, bootstrap_servers=misnamed), "Hostname mismatch"),
        (["check"], replace(tls, tls_ca=None), "demands TLS"),
        (["check"], replace(guarded.administrator(), tls=True), "--no-tls"),
        (["check"], replace(bare, sasl_mechanism="SCRAM-SHA-512"), "SCRAM-SHA-512"),
        (["check"], replace(oauth, sasl_password="sesame-seed"), "invalid_client: Wrong secret"),
        (["check"], replace(oauth, oauth_scope="mail"), "invalid_token"),
        (["models", "list"], Connection(bare.bootstrap_servers), "needs a login"),
    ]

    children = [start_treewire(*command, **variables(login)) for command, login, _ in cases]

    for child, (_, _, cause) in zip(children, cases, strict=True):
        assert child.process.wait() == 1
        *before, sentence = child.output.splitlines()
        assert cause in sentence
        assert len(before) <= 1  # serve's address, or aiokafka's warning about --no-tls
        assert "sesame" not in child.output
