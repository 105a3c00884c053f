"""The one call of a schema registry that readers make, with a switch to take it down."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class SchemaServer(ThreadingHTTPServer):
    HEADER = b"\0\0\0\0\1"
    """What precedes an Avro value of this server's one schema."""

    def __init__(self, schema):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = json.dumps({"schema": json.dumps(schema)}).encode()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.is_down = False
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.server.is_down:
            self.send_error(503)
        else:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(self.server.answer)

    def log_message(self, *_):
        pass
