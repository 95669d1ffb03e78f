"""Debian's Prometheus, and its `promtool`."""

import json
import urllib.parse
import urllib.request
from dataclasses import dataclass, field
from pathlib import Path

from tests.servers import install
from tests.servers.base import Server


def promtool() -> Path:
    return install.debian("prometheus", provides="promtool")


def get_json(url: str):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, timeout=60) as answer:
        return json.load(answer)


@dataclass(kw_only=True)
class Prometheus(Server):
    """`targets` and `alertmanagers` are host:port."""

    name = "prometheus"

    targets: list[str] = field(default_factory=list)
    rule_files: list[str] = field(default_factory=list)
    alertmanagers: list[str] = field(default_factory=list)
    interval: str = "1s"

    def query(self, expression: str) -> list[dict]:
        """An instant query's series, each with `metric` and `value`."""
        asked = urllib.parse.urlencode({"query": expression})
        return get_json(f"{self.url}/api/v1/query?{asked}")["data"]["result"]

    def rule_errors(self) -> list[str]:
        groups = get_json(f"{self.url}/api/v1/rules")["data"]["groups"]
        return [rule["lastError"] for g in groups for rule in g["rules"] if "lastError" in rule]

    def command(self) -> list[str]:
        config = {
            "global": {"scrape_interval": self.interval, "evaluation_interval": self.interval},
            "rule_files": [str(path) for path in self.rule_files],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": self.alertmanagers}]}]},
            "scrape_configs": [
                {"job_name": "sqa-tail", "static_configs": [{"targets": self.targets}]}
            ],
        }
        (self.directory / "prometheus.yml").write_text(json.dumps(config))
        return [
            install.debian("prometheus", provides="prometheus"),
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={self.address}",
        ]

    def ready(self) -> bool:
        return self.answers(f"{self.url}/-/ready")
