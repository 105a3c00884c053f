"""The oldest Kafka that works, on ZooKeeper, before and after its topics get ids."""

from contextlib import closing

import pytest

from stream_app.cluster.broker import HOST, JAVA_OPTIONS
from stream_app.cluster.java import find_java, kafka_classpath
from stream_app.cluster.processes import Child, free_ports
from tests.job.harness import FAULTY, App
from tests.job.oracle import trips
from tests.job.test_failures import assert_exact

pytestmark = pytest.mark.kafka

OLDEST = "2.8.2"


class OldKafka:
    def __init__(self, folder, wait_for):
        self.folder, self.wait_for, self.broker = folder, wait_for, None
        self.java = [find_java(), *JAVA_OPTIONS, "-cp", kafka_classpath(version=OLDEST)]
        self.port, self.zookeeper_port = free_ports(2)
        self.servers = f"{HOST}:{self.port}"
        settings = {
            "dataDir": folder / "zookeeper",
            "clientPort": self.zookeeper_port,
            "clientPortAddress": HOST,
            "admin.enableServer": "false",
        }
        self.zookeeper = self.run("org.apache.zookeeper.server.ZooKeeperServerMain", settings)

    def start(self, protocol):
        if self.broker:
            self.broker.stop()
        settings = {
            "zookeeper.connect": f"{HOST}:{self.zookeeper_port}",
            "listeners": f"PLAINTEXT://{self.servers}",
            "log.dirs": self.folder / "kafka",
            "inter.broker.protocol.version": protocol,
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
        }
        says_started = "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaServer=info"
        broker = self.broker = self.run("kafka.Kafka", settings, says_started)
        self.wait_for(lambda: "] started" in broker.output or not broker.running)
        assert broker.running, broker.output

    def run(self, main, settings, *options):
        path = self.folder / f"{main}.properties"
        path.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        return Child([*self.java, *options, main, str(path)], path.with_suffix(".log"))

    def close(self):
        for child in filter(None, [self.broker, self.zookeeper]):
            child.kill()


def test_a_broker_is_refused_until_it_has_topic_ids_and_then_nothing_is_learned_twice(
    tmp_path, wait_for, treewire
):
    with (
        closing(OldKafka(tmp_path, wait_for)) as kafka,
        closing(App(kafka.servers, "old", tmp_path, wait_for)) as app,
    ):
        check = ["check", "--bootstrap-servers", kafka.servers, "--app-id", app.id]
        kafka.start(protocol="2.7")
        assert "gives its topics no ids" in app.start().failure()
        assert "gives its topics no ids" in treewire(*check).stdout

        records = trips(600)
        app.produce(records[:300], partition=0, config={"compression.type": "zstd"})
        earlier = app.start(program=FAULTY, FAULT="no-ids")
        app.snapshot(300)
        earlier.child.stop()

        kafka.start(protocol="2.8")
        app.produce(records[300:], partition=0)
        worker = app.start()
        assert_exact(app, records, ["default"])
        assert worker.metric("records_ingested_total") == 300
        result = treewire(*check)
        assert result.returncode == 0, result.stdout + result.stderr
