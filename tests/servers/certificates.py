"""A throwaway certificate authority, with one server and one client certificate."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import trustme
from cryptography.hazmat.primitives import serialization


@dataclass(frozen=True)
class Certificates:
    """PEM files. The server's certificate is valid for 127.0.0.1 and localhost."""

    ca: Path
    cert: Path
    key: Path
    key_and_cert: Path
    client_cert: Path
    client_key: Path

    @classmethod
    def at(cls, directory: Path) -> Self:
        """Return the certificates in a directory, issuing them on first use."""
        names = ("ca.pem", "public.crt", "private.key", "server.pem", "client.crt", "client.key")
        files = cls(*(directory / name for name in names))
        if not files.ca.exists():
            directory.mkdir(parents=True, exist_ok=True)
            files._issue()
        return files

    def _issue(self) -> None:
        authority = trustme.CA()
        _write(authority.issue_cert("127.0.0.1", "localhost"), self.cert, self.key)
        _write(authority.issue_cert("client.test"), self.client_cert, self.client_key)
        self.key_and_cert.write_bytes(self.key.read_bytes() + self.cert.read_bytes())
        authority.cert_pem.write_to_path(self.ca)


def _write(leaf: trustme.LeafCert, cert: Path, key: Path) -> None:
    cert.write_bytes(leaf.cert_chain_pems[0].bytes())
    private = serialization.load_pem_private_key(leaf.private_key_pem.bytes(), password=None)
    pkcs8 = serialization.PrivateFormat.PKCS8  # The only form that Kafka reads.
    key.write_bytes(
        private.private_bytes(serialization.Encoding.PEM, pkcs8, serialization.NoEncryption())
    )
    key.chmod(0o600)
