"""A stand-in for an OIDC provider's token endpoint. Its tokens are real JWTs, which the broker verifies."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote_plus

from joserfc import jwt
from joserfc.jwk import RSAKey


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        login = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        client, secret = map(unquote_plus, login.split(":"))
        status, answer = 401, {"error": "invalid_client"}
        if secret == self.server.secret and form["grant_type"] == ["client_credentials"]:
            status, answer = 200, self.server.grant(client, form.get("scope", [""])[0])
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *arguments):
        pass


class IdentityProvider(ThreadingHTTPServer):
    LIFE_SECONDS = 3

    def __init__(self, secret):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.secret, self.tokens = secret, []
        self.url = f"http://127.0.0.1:{self.server_port}/token"
        self._key = RSAKey.generate_key(2048, {"kid": "only", "alg": "RS256"})
        self.public_keys = json.dumps({"keys": [self._key.as_dict(private=False)]})

    def grant(self, client, scope):
        now = int(time.time())
        claims = {"sub": client, "aud": scope, "iat": now, "exp": now + 1 + self.LIFE_SECONDS}
        self.tokens.append(jwt.encode({"alg": "RS256", "kid": "only"}, claims, self._key))
        return {"access_token": self.tokens[-1], "token_type": "Bearer", "expires_in": self.LIFE_SECONDS}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *failure):
        self.shutdown()
        self.server_close()
