"""The message types of the .proto files in fixtures/, compiled by protoc itself."""

import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.message_factory import GetMessages
from google.type import date_pb2

FIXTURES = Path(__file__).parent / "fixtures"


@cache
def message_types():
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"-I{FIXTURES}", f"-I{Path(date_pb2.__file__).parents[2]}"]
        options = [*paths, "--include_imports", f"-o{folder}/out", "trip.proto"]
        subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *options], check=True)
        return GetMessages(FileDescriptorSet.FromString(Path(folder, "out").read_bytes()).file)
