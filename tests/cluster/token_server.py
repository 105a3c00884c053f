"""An OIDC provider's token endpoint and signing keys, on loopback."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote_plus

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa


class TokenServer(ThreadingHTTPServer):
    """Gives any client that knows `secret` a token whose audience is the scope it asked for."""

    LIFETIME = 8

    def __init__(self, secret):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.secret, self.issued, self.is_down = secret, [], False
        self.key = rsa.generate_private_key(65537, 2048)
        self.url = f"http://127.0.0.1:{self.server_port}/token"
        self.keys_url = f"http://127.0.0.1:{self.server_port}/keys"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        key = jwt.algorithms.RSAAlgorithm.to_jwk(self.server.key.public_key(), as_dict=True)
        self.answer(200, {"keys": [key | {"kid": "only", "alg": "RS256"}]})

    def do_POST(self):
        server = self.server
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        login = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        client, secret = map(unquote_plus, login.split(":"))
        if server.is_down:
            self.answer(503, {})
        elif secret != server.secret or form["grant_type"] != "client_credentials":
            self.answer(401, {"error": "invalid_client", "error_description": "Wrong secret"})
        else:
            now = time.time()
            claims = {"sub": client, "aud": form.get("scope"), "iss": server.url}
            claims |= {"iat": int(now), "exp": int(now) + server.LIFETIME}
            server.issued.append(token := jwt.encode(claims, server.key, "RS256", {"kid": "only"}))
            self.answer(200, {"access_token": token, "expires_in": server.LIFETIME})

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
