"""PostgreSQL: conda-forge's build, or Debian's when the tests run as root."""

import os
import pwd
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlencode

import psycopg

from tests.servers import install
from tests.servers.base import Server


@dataclass(kw_only=True)
class Postgres(Server):
    """As root it runs as `nobody`, who must be able to reach `directory`."""

    name = "postgres"
    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave.

    username: str = "admin"
    password: str = "postgres-test-secret"
    database: str = "postgres"
    tls: bool = False

    @property
    def url(self) -> str:
        """Complete: it has the credentials, and the CA file with `tls`."""
        login = f"{quote(self.username, '')}:{quote(self.password, '')}"
        url = f"postgresql://{login}@{self.address}/{self.database}"
        if not self.tls:
            return url
        return f"{url}?{urlencode({'sslmode': 'verify-full', 'sslrootcert': self.certificates.ca})}"

    def connect(self, **options) -> psycopg.Connection:
        return psycopg.connect(self.url, **{"autocommit": True} | options)

    def account(self) -> dict:
        if os.geteuid() != 0:
            return {}
        nobody = pwd.getpwnam("nobody")
        return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def command(self) -> list[str]:
        programs = _programs()
        settings = {
            "listen_addresses": self.host,
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": "off",
            "shared_buffers": "32MB",
            "dynamic_shared_memory_type": "mmap",  # Leaves nothing in /dev/shm when killed.
            "max_connections": 200,
            "timezone": "UTC",
        }
        if self.tls:
            files = self.certificates
            settings |= {"ssl": "on", "ssl_cert_file": files.cert, "ssl_key_file": files.key}
            self._hand_over(files.key)
        if not (self.directory / "data").exists():
            self._initialise(programs / "initdb")
        return [programs / "postgres", "-D", "data", *(f"--{k}={v}" for k, v in settings.items())]

    def ready(self) -> bool:
        try:
            self.connect(connect_timeout=10).close()
        except psycopg.OperationalError:
            return False
        return True

    def _initialise(self, initdb: Path) -> None:
        (self.directory / "password").write_text(self.password)
        self._hand_over(self.directory, self.directory / "password")
        login = ["-U", self.username, "--pwfile=password", "--auth=scram-sha-256"]
        command = [initdb, "-D", "data", "--no-sync", "--encoding=UTF8", "--locale=C", *login]
        done = subprocess.run(
            command, cwd=self.directory, capture_output=True, text=True, **self.account()
        )
        if done.returncode:
            raise install.Unavailable(f"initdb failed in {self.directory}: {done.stderr}")

    def _hand_over(self, *paths: Path) -> None:
        if account := self.account():
            for path in paths:
                os.chown(path, account["user"], account["group"])


def _programs() -> Path:
    if os.geteuid() == 0:  # `nobody` cannot read root's cache.
        return install.debian("postgresql", provides="/usr/lib/postgresql/*/bin/initdb").parent
    return install.conda("postgresql=18.6")
