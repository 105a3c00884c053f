"""A stand-in for a schema registry, for what no real one here can be made to do.

That is GUIDs, contexts, serialized Protobuf, and failing in a given way.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit
from uuid import UUID


class SchemaServer(ThreadingHTTPServer):
    HEADER = b"\0\0\0\0\1"
    """What precedes a value of the first schema."""

    def __init__(self, avro_schema=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers = {}
        """A status and a body, by path with its query or else by path alone."""
        self.logins, self.is_down, self._schemas = [], False, []
        if avro_schema:
            self.register("first", {"schema": json.dumps(avro_schema)})
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def register(self, subject, schema):
        if schema not in self._schemas:
            self._schemas.append(schema)
        number = self._schemas.index(schema) + 1
        guid = str(UUID(int=number))
        answer = schema | {"id": number, "guid": guid, "subject": subject, "version": number}
        for path in (
            "schemas/ids/{id}",
            "schemas/guids/{guid}",
            "subjects/{subject}/versions/{id}",
        ):
            self.answers["/" + path.format(**answer)] = 200, answer
        return answer

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.logins.append(self.headers["Authorization"])
        answers, unknown = self.server.answers, (404, {"error_code": 40403})
        answer = answers.get(self.path) or answers.get(urlsplit(self.path).path, unknown)
        self._reply(*((503, {}) if self.server.is_down else answer))

    def do_POST(self):
        schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._reply(200, self.server.register(urlsplit(self.path).path.split("/")[2], schema))

    def _reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
