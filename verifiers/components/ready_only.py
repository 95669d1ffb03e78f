"""Components that are probed and never looked into."""

from pydantic import Field, SecretStr, field_validator

from verifiers.components.base import ComponentKind, ComponentSettings, Driver
from verifiers.components.http import ReadyPath
from verifiers.components.web import WebSettings, checked_url
from verifiers.contract.lookups import Lookup


class HatchetSettings(WebSettings):
    ready_path: ReadyPath = "/api/ready"


class OpenRouterSettings(WebSettings):
    # Below the API's base URL. Unlike the list of models, it tests the key, and it costs nothing.
    ready_path: ReadyPath = "/key"


class RedisSettings(ComponentSettings):
    password: SecretStr | None = Field(None, description="Instead of one in `url`.")

    @field_validator("url")
    @classmethod
    def _usable_url(cls, url: str) -> str:
        return checked_url(url, ("redis", "rediss"))


def _readiness(settings: HatchetSettings | OpenRouterSettings) -> Driver[Lookup]:
    from verifiers.components.web.driver import ReadinessDriver

    return ReadinessDriver(settings, settings.ready_path)


def _redis(settings: RedisSettings) -> Driver[Lookup]:
    from verifiers.components.redis import RedisDriver

    return RedisDriver(settings)


HATCHET = ComponentKind(driver=_readiness, settings=HatchetSettings)
OPENROUTER = ComponentKind(driver=_readiness, settings=OpenRouterSettings)
REDIS = ComponentKind(driver=_redis, settings=RedisSettings)
