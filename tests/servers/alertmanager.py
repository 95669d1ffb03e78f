"""Debian's Alertmanager, and its `amtool`."""

from dataclasses import dataclass
from pathlib import Path

from tests.servers import install
from tests.servers.base import Server
from tests.servers.prometheus import get_json

PACKAGE = "prometheus-alertmanager"


def amtool() -> Path:
    return install.debian(PACKAGE, provides="amtool")


@dataclass(kw_only=True)
class Alertmanager(Server):
    name = "alertmanager"

    config_file: str

    def alerts(self) -> list[dict]:
        return get_json(f"{self.url}/api/v2/alerts")

    def command(self) -> list[str]:
        return [
            install.debian(PACKAGE, provides=PACKAGE),
            f"--config.file={self.config_file}",
            "--storage.path=data",
            f"--web.listen-address={self.address}",
            "--cluster.listen-address=",
        ]

    def ready(self) -> bool:
        return self.answers(f"{self.url}/-/ready")
