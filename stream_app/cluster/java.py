"""Finding Java, and Apache's own Kafka jars to run on it."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from platformdirs import user_cache_path

from stream_app.errors import TreewireError

KAFKA_VERSION = "4.4.0"
ARTIFACTS = "org.apache.kafka:kafka_2.13:{version}+org.slf4j:slf4j-simple:1.7.36"
LEAST_JAVA = 17


def find_java() -> str:
    home = os.environ.get("JAVA_HOME")
    java = (home and shutil.which("java", path=Path(home, "bin"))) or shutil.which("java")
    needs = f"A local Kafka needs Java {LEAST_JAVA} or later"
    if not java:
        raise TreewireError(f"{needs}, and none is on PATH or in JAVA_HOME: install OpenJDK.")
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    version = re.search(r'version "(?:1\.)?(\d+)', banner)
    if not version or int(version[1]) < LEAST_JAVA:
        found = f"is Java {version[1]}" if version else "does not run"
        raise TreewireError(f"{needs}, but {java} {found}: install OpenJDK or set JAVA_HOME.")
    return java


def kafka_classpath(say: Callable[[str], None] = print, version: str = KAFKA_VERSION) -> str:
    """Fetches the jars from Maven Central on first use."""
    listing = user_cache_path("treewire") / f"kafka-{version}.classpath"
    if listing.exists():
        classpath = listing.read_text(encoding="utf-8")
        if all(Path(jar).is_file() for jar in classpath.split(os.pathsep)):
            return classpath

    import jgo

    say(f"Fetching Apache Kafka {version} from Maven Central; this happens once.")
    try:
        jars = jgo.build(ARTIFACTS.format(version=version)).all_jars
        classpath = os.pathsep.join(map(str, jars))
    except (OSError, RuntimeError, ValueError) as error:
        raise TreewireError(
            f"Kafka {version} could not be fetched from Maven Central, which its first run "
            f"needs ({error})."
        ) from error
    listing.parent.mkdir(parents=True, exist_ok=True)
    listing.write_text(classpath, encoding="utf-8")
    return classpath
