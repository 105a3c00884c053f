"""The oldest Kafka that works, on ZooKeeper, before and after its topics get ids."""

from contextlib import closing

import pytest

from stream_app.cluster.broker import HOST, JAVA_OPTIONS
from stream_app.cluster.java import find_java, kafka_classpath
from stream_app.cluster.processes import Child, free_ports
from tests.job.harness import App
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


def test_a_worker_refuses_a_broker_until_its_topics_have_ids(tmp_path, wait_for, treewire):
    with (
        closing(OldKafka(tmp_path, wait_for)) as kafka,
        closing(App(kafka.servers, "old", tmp_path, wait_for)) as app,
    ):
        check = ["check", "--bootstrap-servers", kafka.servers, "--app-id", app.id]
        kafka.start(protocol="2.7")
        assert "gives its topics no ids" in app.start().failure()
        assert "gives its topics no ids" in treewire(*check).stdout

        kafka.start(protocol="2.8")
        records = trips(600)
        app.produce(records[:300], partition=0, config={"compression.type": "zstd"})
        worker = app.start()
        app.snapshot(300)
        worker.child.stop()
        app.produce(records[300:], partition=0)
        app.start(data="other")
        assert_exact(app, records, ["default"])
        result = treewire(*check)
        assert result.returncode == 0, result.stdout + result.stderr
