"""A stand-in for an OIDC provider's token endpoint. Its tokens are real JWTs, which the broker verifies."""

import base64
import json
import time
from urllib.parse import parse_qs, unquote_plus

from joserfc import jwt
from joserfc.jwk import RSAKey

from tests.servers.stand_in import JsonHandler, StandIn


class _Handler(JsonHandler):
    def do_POST(self):
        form = parse_qs(self.body().decode())
        login = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        client, secret = map(unquote_plus, login.split(":"))
        status, answer = 401, {"error": "invalid_client"}
        if secret == self.server.secret and form["grant_type"] == ["client_credentials"]:
            status, answer = 200, self.server.grant(client, form.get("scope", [""])[0])
        self.answer(status, answer)


class IdentityProvider(StandIn):
    LIFE_SECONDS = 3

    def __init__(self, secret):
        super().__init__(_Handler, "/token")
        self.secret, self.tokens = secret, []
        self._key = RSAKey.generate_key(2048, {"kid": "only", "alg": "RS256"})
        self.public_keys = json.dumps({"keys": [self._key.as_dict(private=False)]})

    def grant(self, client, scope):
        now = int(time.time())
        claims = {"sub": client, "aud": scope, "iat": now, "exp": now + 1 + self.LIFE_SECONDS}
        self.tokens.append(jwt.encode({"alg": "RS256", "kid": "only"}, claims, self._key))
        return {"access_token": self.tokens[-1], "token_type": "Bearer", "expires_in": self.LIFE_SECONDS}
