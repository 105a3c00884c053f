"""A real PostgreSQL, whose changes Debezium can follow."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from stream_app.cluster.processes import free_ports

OPTIONS = "-c fsync=off -c wal_level=logical"


@contextmanager
def installed_postgresql(programs):
    """A server of our own, on loopback."""
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    [port], password = free_ports(1), os.urandom(16).hex()
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(password)
        login = "--username=tests", "--auth=scram-sha-256", "--pwfile=password"
        run("initdb", *login, "--encoding=UTF8", "--no-locale", "-N")
        run(
            "pg_ctl",
            "--log=log",
            f"--options=-k {folder} -h 127.0.0.1 -p {port} {OPTIONS}",
            "start",
        )
        try:
            yield f"postgresql://tests:{password}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "--mode=immediate", "stop")


@contextmanager
def running_postgresql(docker_answers):
    """Gives its address."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if initdb := shutil.which("initdb") or next(reversed(installed), None):
        with installed_postgresql(Path(initdb).resolve().parent) as address:
            yield address
    elif docker_answers():
        from testcontainers.community.postgres import PostgresContainer

        with PostgresContainer("postgres:17", driver=None).with_command(OPTIONS) as container:
            yield container.get_connection_url()
    else:
        pytest.fail("These tests need PostgreSQL's server programs (initdb) or a Docker engine.")
