"""Log lines in Loki, or in a directory of JSON-lines files."""

from verifiers.components.base import ComponentKind, Driver
from verifiers.components.directory import SCHEME
from verifiers.components.loki.settings import LokiSettings
from verifiers.contract.lookups import LogLookup


def _driver(settings: LokiSettings) -> Driver[LogLookup]:
    if settings.url.startswith(SCHEME):
        from verifiers.components.loki.embedded import LogFilesDriver

        return LogFilesDriver(settings)
    from verifiers.components.loki.networked import LokiDriver

    return LokiDriver(settings)


KIND = ComponentKind(driver=_driver, settings=LokiSettings, lookup=LogLookup)
