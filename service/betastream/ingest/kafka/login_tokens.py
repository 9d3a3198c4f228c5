"""Short-lived tokens for SASL OAUTHBEARER: from an OIDC provider, or signed with AWS credentials for Amazon MSK."""

import base64
import time
from contextlib import suppress
from functools import cache
from http.client import HTTPException
from typing import Annotated, NamedTuple
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

import msgspec

from betastream.ingest.kafka.records import KafkaUnavailable
from betastream.runtime.errors import UserError
from betastream.runtime.tls import tls_context
from betastream.settings import Kafka

_TIMEOUT_SECONDS = 4
_UNSTATED_LIFE_SECONDS = 60
_LEAST_USE_SECONDS = 5
_MOST_REPLY_BYTES = 1 << 20


class Token(NamedTuple):
    """`expires_at` is in seconds since 1970."""

    text: str
    expires_at: float


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: Annotated[float, msgspec.Meta(gt=0, lt=1e9)] | None = None


class _Refusal(msgspec.Struct):
    error: str


class LoginTokens:
    """Keeps a token, and renews it halfway through its life. Any thread may call it."""

    def __init__(self, kafka: Kafka) -> None:
        self._kafka = kafka
        self._token = Token("", 0)
        self._renew_at = self._renewed_at = 0.0

    def current(self) -> Token:
        """May block for some seconds. Raises KafkaUnavailable if there is no valid token and none can be had."""
        if time.time() >= self._renew_at:
            try:
                self._token = _from_aws(self._kafka) if self._kafka.aws_region else _from_provider(self._kafka)
            except KafkaUnavailable:
                if time.time() >= self._token.expires_at:
                    raise
            self._renewed_at = time.time()
            self._renew_at = (self._renewed_at + self._token.expires_at) / 2
        return self._token

    def renew_soon(self) -> None:
        """For when a broker has refused the token."""
        self._renew_at = min(self._renew_at, self._renewed_at + _LEAST_USE_SECONDS)


@cache
def tokens_for(kafka: Kafka) -> LoginTokens:
    """All the clients of a process share one token, since providers limit how many they issue."""
    return LoginTokens(kafka)


def _from_provider(kafka: Kafka) -> Token:
    """The client credentials grant of RFC 6749, section 4.4."""
    assert kafka.token_url and kafka.username and kafka.password
    form = {"grant_type": "client_credentials"} | ({"scope": kafka.scope} if kafka.scope else {})
    request = Request(kafka.token_url, urlencode(form).encode(), {"Accept": "application/json"})
    login = f"{quote_plus(kafka.username)}:{quote_plus(kafka.password.get_secret_value())}"
    request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(login.encode()).decode()}")
    context = tls_context("kafka", kafka.ca_file, cert_file=None, key_file=None)
    context.load_default_certs()
    try:
        with urlopen(request, timeout=_TIMEOUT_SECONDS, context=context) as reply:
            grant = msgspec.json.decode(reply.read(_MOST_REPLY_BYTES), type=_Grant, strict=False)
    except HTTPError as refusal:
        cause = f"HTTP {refusal.code}"
        with suppress(msgspec.DecodeError, OSError):
            cause += f", {msgspec.json.decode(refusal.read(_MOST_REPLY_BYTES), type=_Refusal).error[:60]}"
    except (OSError, HTTPException) as error:
        cause = str(getattr(error, "reason", error))
    except msgspec.DecodeError as error:
        cause = f"its answer cannot be used: {error}"
    else:
        return Token(grant.access_token, time.time() + (grant.expires_in or _UNSTATED_LIFE_SECONDS))
    raise KafkaUnavailable(f"kafka.token_url gave no token: {cause}")


def _from_aws(kafka: Kafka) -> Token:
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError:
        raise UserError("AWS_MSK_IAM needs an extra: run pip install '.[msk]' in a checkout of betastream") from None
    try:
        text, expires_ms = MSKAuthTokenProvider.generate_auth_token(kafka.aws_region)
    except AttributeError:
        # The signer does not check that it found any.
        raise KafkaUnavailable("no AWS credentials were found, in the environment, a profile or a role") from None
    except (BotoCoreError, ClientError, ValueError) as error:
        raise KafkaUnavailable(f"the AWS credentials cannot be used: {error}") from None
    return Token(text, expires_ms / 1000)
