"""A Kubernetes API server and its etcd. With no controllers or nodes, it admits but never runs."""

import json
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.servers import install
from tests.servers.base import Server, port_field

PACKAGES = ("kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd=3.4.16")


def _kubectl(kubeconfig: Path, *arguments, stdin: str = "") -> subprocess.CompletedProcess:
    """Never reads the user's kubeconfig, so it cannot reach a cluster of theirs."""
    own = [f"--kubeconfig={kubeconfig}", f"--cache-dir={kubeconfig.parent / 'kubectl'}"]
    command = [install.conda(*PACKAGES) / "kubectl", *own, *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)


def kustomize(directory: Path) -> str:
    empty = install.cache_dir() / "no-cluster.kubeconfig"
    empty.touch()
    done = _kubectl(empty, "kustomize", directory)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout


@dataclass(kw_only=True)
class Etcd(Server):
    name = "etcd"

    peer_port: int = port_field()

    def command(self) -> list[str]:
        peer = f"http://{self.host}:{self.peer_port}"
        return [
            install.conda(*PACKAGES) / "etcd",
            "--data-dir=data",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        ]

    def ready(self) -> bool:
        return self.answers(f"{self.url}/health")


@dataclass(kw_only=True)
class ApiServer(Server):
    name = "kube-apiserver"
    stop_signal = signal.SIGKILL

    etcd_url: str
    token: str = "kubernetes-test-secret"

    @property
    def url(self) -> str:
        return f"https://{self.address}"

    def kubectl(self, *arguments, stdin: str = "") -> subprocess.CompletedProcess:
        return _kubectl(self.directory / "kubeconfig", *arguments, stdin=stdin)

    def command(self) -> list[str]:
        tls = self.certificates
        (self.directory / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        self._write_kubeconfig()
        return [
            install.conda(*PACKAGES) / "kube-apiserver",
            f"--etcd-servers={self.etcd_url}",
            f"--bind-address={self.host}",
            f"--advertise-address={self.host}",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            f"--tls-cert-file={tls.cert}",
            f"--tls-private-key-file={tls.key}",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            f"--service-account-issuer={self.url}",
            f"--service-account-key-file={tls.cert}",
            f"--service-account-signing-key-file={tls.key}",
            "--service-cluster-ip-range=10.0.0.0/24",
        ]

    def ready(self) -> bool:
        return self.answers(f"{self.url}/readyz")

    def _write_kubeconfig(self) -> None:
        cluster = {"server": self.url, "certificate-authority": str(self.certificates.ca)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (self.directory / "kubeconfig").write_text(json.dumps(config))
