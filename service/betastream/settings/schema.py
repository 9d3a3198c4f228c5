"""The settings and their defaults. config/betastream.yaml explains each one."""

import math
import re
from contextlib import suppress
from dataclasses import fields
from datetime import datetime
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, FilePath, PlainValidator, SecretStr, model_validator

from betastream.runtime.endpoint import Endpoint
from betastream.settings import limits
from betastream.settings.mapping import Mapping, check_dimensions
from betastream.settings.measure import Measure, measure_fields
from betastream.settings.section import CommaList, Rate, Section
from betastream.stats.drift import Drift, parse_drift
from betastream.stats.priors import Prior, parse_prior
from betastream.stats.thresholds import Thresholds


def _prior_or_learned(value: Any) -> Prior | None:
    return None if value is None or str(value).lower() == "learned" else parse_prior(value)


def _each_matches(pattern: str, what: str) -> AfterValidator:
    def check(values: tuple[str, ...]) -> tuple[str, ...]:
        if not values or not all(re.fullmatch(pattern, value) for value in values):
            raise ValueError(f"each must be {what}")
        return tuple(dict.fromkeys(values))

    return AfterValidator(check)


def _check_start(start: str) -> str:
    if start.strip().lower() in ("earliest", "latest"):
        return start.strip().lower()
    time = start.strip().upper()
    with suppress(ValueError):
        if 1970 <= datetime.fromisoformat(time).year < 3000:
            return time
    raise ValueError("it must be earliest, latest, or a time such as 2026-12-31 or 2026-12-31T07:00:00Z")


def _as_pairs(value: Any) -> Any:
    return [f"{name}={each}" for name, each in value.items()] if isinstance(value, dict) else value


StatedPrior = Annotated[Prior, PlainValidator(parse_prior)]
Brokers = Annotated[CommaList, _each_matches(r"([\w.-]+|\[[0-9a-fA-F:]+\]):\d{1,5}", "HOST:PORT")]
Topics = Annotated[CommaList, _each_matches(r"[A-Za-z0-9._-]{1,249}", "a topic name: letters, digits and ._-")]
_LOGIN_SETTINGS = ("username", "password", "token_url", "scope", "sasl_extensions", "aws_region")


class Kafka(Section):
    """How to reach the brokers, beyond their addresses."""

    group: str | None = None
    session_timeout_seconds: float = Field(10, ge=1, le=300)
    tls: bool = False
    ca_file: FilePath | None = None
    cert_file: FilePath | None = None
    key_file: FilePath | None = None
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"] | None = None
    username: str | None = None
    password: SecretStr | None = None
    token_url: str | None = Field(None, pattern=r"^https?://[A-Za-z0-9.:\[\]_-]+(/[!-~]*)?$")
    scope: str | None = None
    sasl_extensions: Annotated[CommaList, BeforeValidator(_as_pairs)] = ()
    aws_region: str | None = Field(None, pattern=r"^[a-z0-9-]+$")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        needed = {"username", "password"} if self.sasl_mechanism else set()
        optional = set()
        if self.sasl_mechanism == "OAUTHBEARER":
            needed.add("token_url")
            optional = {"scope", "sasl_extensions"}
        elif self.sasl_mechanism == "AWS_MSK_IAM":
            needed = {"aws_region"}
        given = {name for name in _LOGIN_SETTINGS if getattr(self, name)}
        if missing := needed - given:
            raise ValueError(f"sasl_mechanism {self.sasl_mechanism} needs {' and '.join(sorted(missing))}")
        if unused := given - needed - optional:
            raise ValueError(f"{min(unused)} has no use while sasl_mechanism is {self.sasl_mechanism or 'not set'}")
        if not all(re.fullmatch(r"[A-Za-z]+=[ -~]+", each) for each in self.sasl_extensions):
            raise ValueError(
                "each of sasl_extensions must be like logicalCluster=lkc-1234, with only letters in its name"
            )
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("cert_file and key_file go together")
        return self

    @property
    def uses_tls(self) -> bool:
        return bool(self.tls or self.ca_file or self.cert_file or self.aws_region)

    @property
    def uses_tokens(self) -> bool:
        """Whether the login is by SASL OAUTHBEARER, which Amazon MSK's IAM also uses."""
        return bool(self.token_url or self.aws_region)

    @property
    def security_protocol(self) -> str:
        transport = "SSL" if self.uses_tls else "PLAINTEXT"
        return f"SASL_{transport}" if self.sasl_mechanism else transport

    @property
    def extensions(self) -> dict[str, str]:
        return dict(each.split("=", 1) for each in self.sasl_extensions)

    def group_for(self, store_id: str) -> str:
        return self.group or f"betastream-{store_id}"


class Registry(Section):
    """How to reach the Confluent Schema Registry."""

    url: SecretStr | None = None
    username: str | None = None
    password: SecretStr | None = None
    ca_file: FilePath | None = None


class StoreSettings(Section):
    """The store's prefix and limits, and how to reach Redis beyond its URL."""

    prefix: str = Field("betastream", pattern=r"^[A-Za-z0-9_.:-]{1,64}$")
    shards: int | None = Field(None, ge=1, le=limits.SHARDS)
    max_ads: int = Field(2_000_000, ge=1)
    max_campaigns: int = Field(100_000, ge=1)
    max_segment_values: int = Field(50, ge=1, le=1000)
    max_cells: int = Field(5_000_000, ge=1)
    username: str | None = None
    password: SecretStr | None = None
    sentinel_password: SecretStr | None = None
    ca_file: FilePath | None = None
    cert_file: FilePath | None = None
    key_file: FilePath | None = None

    def ads_per_shard(self, shards: int) -> int:
        return math.ceil(self.max_ads / shards)

    def cells_per_shard(self, shards: int) -> int:
        return math.ceil(self.max_cells / shards)


class Join(Section):
    """How events with an impression id are joined."""

    enabled: bool = True
    window_seconds: int = Field(3600, ge=1, le=30 * 86_400)
    lateness_seconds: int = Field(3600, ge=0, le=365 * 86_400)
    idle_seconds: float = Field(30, gt=0)
    require_impression: bool = False
    max_ids: int = Field(20_000_000, ge=1)

    @property
    def window_ms(self) -> int:
        return self.window_seconds * 1000

    @property
    def lateness_ms(self) -> int:
        return self.lateness_seconds * 1000

    @property
    def slot_ms(self) -> int:
        """Ids whose events fall into one slot are forgotten together."""
        return math.ceil((self.window_ms + self.lateness_ms) / 120)

    def ids_per_shard(self, shards: int) -> int:
        return math.ceil(self.max_ids / shards)


class History(Section):
    """How many days of each ad are kept, and where a day begins."""

    days: int = Field(35, ge=2, le=400)
    """Unless this is stated, a store keeps the number that it was last given."""
    time_zone: ZoneInfo | None = None
    """None means the store's own, or UTC where there is none yet."""

    @property
    def stated_days(self) -> int | None:
        return self.days if "days" in self.model_fields_set else None

    @property
    def zone(self) -> ZoneInfo:
        """The zone of a history that begins now."""
        return self.time_zone or ZoneInfo("UTC")


class Override(Section):
    """What one campaign or one ad states for itself."""

    prior: StatedPrior | None = None
    target: Rate | None = None


class Flags(Section):
    """The thresholds at which an ad is flagged, and at which a flag is worth an alert."""

    min_expected_clicks: float = Field(Thresholds.min_expected_clicks, gt=0)
    min_rate: Rate = Thresholds.min_rate
    max_shift: float = Field(Thresholds.max_shift, gt=0)
    strength_factor: float = Field(Thresholds.strength_factor, gt=1, le=1000)
    max_prior_weight: Rate = Thresholds.max_prior_weight
    conflict_probability: float = Field(Thresholds.conflict_probability, ge=1e-6, le=0.01)
    rival_priors: tuple[StatedPrior, ...] = Field((), max_length=8)
    below_target_odds: float = Field(20, gt=1)
    grace_seconds: float = Field(21_600, ge=0)
    served_seconds: float = Field(3600, gt=0)
    paging_share: float = Field(0.02, ge=0, le=1)

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(*(getattr(self, field.name) for field in fields(Thresholds)))


class Metrics(Section):
    """Which ads and campaigns get series of their own."""

    max_ads: int = Field(1000, ge=0, le=20_000)
    max_campaigns: int = Field(200, ge=0, le=5_000)
    pinned_ads: CommaList = ()


class Log(Section):
    """How much is logged, and in what form."""

    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["text", "json"] = "text"


# These decide how ads are scored, and nothing that is stored depends on them. They can change while `serve` runs.
SCORING_SETTINGS = ("prior", "drift", "target", "level", "campaigns", "ads", "flags")


class Settings(Section):
    """Every setting. `load_settings` builds it from flags, variables and a file."""

    brokers: Brokers = ("127.0.0.1:9092",)
    topics: Topics = ("ad-events",)
    start: Annotated[str, AfterValidator(_check_start)] = "earliest"
    redis: SecretStr = SecretStr("redis://127.0.0.1:6379/0")
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=1, le=65_535)
    token: SecretStr | None = Field(None, min_length=16)
    allow_unauthenticated: bool = False
    prior: Annotated[Prior | None, PlainValidator(_prior_or_learned)] = None
    drift: Annotated[Drift | None, PlainValidator(parse_drift)] = None
    target: Rate | None = None
    level: float = Field(0.95, ge=0.5, le=0.9999)
    survey_seconds: float = Field(2, ge=0.1, le=300)
    campaigns: dict[str, Override] = Field(default_factory=dict)
    ads: dict[str, Override] = Field(default_factory=dict)
    flags: Flags = Flags()
    mapping: Mapping = Mapping()
    mappings: dict[str, Mapping] = Field(default_factory=dict)
    measures: dict[Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,39}$")], Measure] = Field({}, max_length=16)
    join: Join = Join()
    history: History = History()
    metrics: Metrics = Metrics()
    kafka: Kafka = Kafka()
    registry: Registry = Registry()
    store: StoreSettings = StoreSettings()
    log: Log = Log()

    @model_validator(mode="before")
    @classmethod
    def _topics_from_mappings(cls, given: Any) -> Any:
        if isinstance(given, dict) and isinstance(given.get("mappings"), dict) and given["mappings"]:
            return {"topics": list(given["mappings"])} | given
        return given

    @model_validator(mode="after")
    def _readable(self) -> Self:
        for topic in self.topics:
            if self.mapping_for(topic).needs_registry and not self.registry.url:
                raise ValueError(f"the format of topic {topic} needs registry.url")
            Mapping.require_one_array(
                [*self.mapping_for(topic).fields().values(), *measure_fields(self.measures).values()]
            )
        check_dimensions({name for topic in self.topics for name in self.mapping_for(topic).segments})
        return self

    @property
    def endpoint(self) -> Endpoint:
        token = self.token.get_secret_value() if self.token else None
        return Endpoint(self.host, self.port, token, self.allow_unauthenticated)

    @property
    def start_ms(self) -> int:
        """0 unless `start` is a time. One that names no zone is in the mapping's."""
        if self.start in ("earliest", "latest"):
            return 0
        moment = datetime.fromisoformat(self.start)
        moment = moment.replace(tzinfo=moment.tzinfo or self.mapping.time_zone)
        return max(round(moment.timestamp() * 1000), 0)

    @property
    def expects_retractions(self) -> bool:
        """Whether some mapping reads retractions, for which the store must then remember clicks."""
        return any(each.retraction_types or each.is_all_retractions for each in (self.mapping, *self.mappings.values()))

    def with_history(self, **changes: Any) -> Self:
        """A copy with those keys of `history` changed."""
        return self.model_copy(update={"history": self.history.model_copy(update=changes)})

    def mapping_for(self, topic: str) -> Mapping:
        """The topic's own mapping, or else the general one."""
        return self.mappings.get(topic, self.mapping)

    def target_for(self, campaign: str) -> float | None:
        """The campaign's own target, or else the general one."""
        own = self.campaigns.get(campaign)
        return own.target if own and own.target else self.target
