"""ClickHouse over HTTP: the engine inside chdb-core, in a process of its own."""

import importlib.util
import signal
import sys
from dataclasses import dataclass
from xml.sax.saxutils import escape

import clickhouse_connect

from tests.servers.base import Server
from tests.servers.install import Unavailable

# The engine listens for as long as a query runs.
LISTEN = """
import chdb
chdb._chdb.query(
    "SYSTEM START LISTEN HTTP; SELECT sleep(1) FROM numbers(100000000) SETTINGS max_block_size=1,"
    " function_sleep_max_microseconds_per_block=0 FORMAT Null",
    "TabSeparated",
    path="data",
)
"""
CONFIG = """<clickhouse>
  <listen_host>{host}</listen_host>
  <http_port>{port}</http_port>
  <timezone>{timezone}</timezone>
  <users_config>users.xml</users_config>
</clickhouse>"""
USERS = """<clickhouse>
  <profiles><default/><reader><readonly>1</readonly></reader></profiles>
  <quotas><default/></quotas>
  <users>{}</users>
</clickhouse>"""
USER = """<{name}>
  <password>{password}</password><profile>{profile}</profile><quota>default</quota>
  <networks><ip>127.0.0.1</ip></networks><access_management>{manages}</access_management>
</{name}>"""


@dataclass(kw_only=True)
class ClickHouse(Server):
    name = "clickhouse"
    stop_signal = signal.SIGKILL  # The endless query ignores gentler ones.

    username: str = "admin"
    password: str = "clickhouse-test-secret"
    readonly_username: str = "reader"
    readonly_password: str = "clickhouse-reader-secret"
    timezone: str = "UTC"

    @property
    def dsn(self) -> str:
        """`url` with the admin's credentials in it."""
        return f"http://{self.username}:{self.password}@{self.address}"

    def client(self, **options):
        login = {"username": self.username, "password": self.password}
        defaults = login | {"autogenerate_session_id": False}
        return clickhouse_connect.get_client(host=self.host, port=self.port, **defaults | options)

    def command(self) -> list[str]:
        if importlib.util.find_spec("chdb") is None:
            raise Unavailable("chdb-core is not installed")
        config = CONFIG.format(host=self.host, port=self.port, timezone=self.timezone)
        (self.directory / "config.xml").write_text(config)
        users = [
            USER.format(name=name, password=escape(password), profile=profile, manages=manages)
            for name, password, profile, manages in (
                ("default", "", "default", 1),
                (self.username, self.password, "default", 1),
                (self.readonly_username, self.readonly_password, "reader", 0),
            )
        ]
        (self.directory / "users.xml").write_text(USERS.format("".join(users)))
        return [sys.executable, "-c", LISTEN]

    def environment(self) -> dict[str, str]:
        return {"TZ": self.timezone}

    def ready(self) -> bool:
        return self.answers(f"{self.url}/ping")
