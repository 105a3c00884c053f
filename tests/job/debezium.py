"""Runs Debezium's embedded engine on PostgreSQL, and gives its messages in three encodings."""

import base64
import os
from pathlib import Path
from urllib.parse import urlsplit

from stream_app.cluster.java import find_java
from stream_app.cluster.processes import Child

VERSION = "3.7.1.Final"


def _classpath():
    import jgo
    from jgo.maven import MavenContext

    debezium = [
        f"io.debezium:debezium-{name}:{VERSION}" for name in ("embedded", "connector-postgres")
    ]
    others = ["org.apache.avro:avro:1.11.4", "org.slf4j:slf4j-simple:1.7.36"]
    # Only its conversion to Avro is used. Maven Central lacks a dependency of the rest.
    converter = MavenContext().project("io.apicurio", "apicurio-registry-utils-converter")
    jars = jgo.build("+".join(debezium + others)).all_jars
    return os.pathsep.join(
        map(str, [*jars, converter.at_version("2.3.1.Final").artifact().resolve()])
    )


class Debezium(Child):
    def __init__(self, database, tables, log):
        address = urlsplit(database)
        properties = {
            "name": "tests",
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
            "plugin.name": "pgoutput",
            "publication.autocreate.mode": "filtered",
            "topic.prefix": "shop",
            "table.include.list": tables,
            "database.hostname": address.hostname,
            "database.port": address.port,
            "database.user": address.username,
            "database.password": address.password,
            "database.dbname": address.path[1:],
        }
        source = Path(__file__).parent / "CaptureChanges.java"
        java = [
            find_java(),
            "-Xmx256m",
            "-XX:TieredStopAtLevel=1",
            "-cp",
            _classpath(),
            str(source),
        ]
        super().__init__([*java, *(f"{name}={value}" for name, value in properties.items())], log)

    def events(self):
        """Each event's eight parts, as CaptureChanges.java lists them."""
        assert self.running, self.output
        lines = self.output.split("\n")[:-1]
        fields = [line.split(",")[1:] for line in lines if line.startswith("event,")]
        return [[base64.b64decode(part) or None for part in parts] for parts in fields]
