"""Installs programs once, into a cache outside the checkout."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>sqa-tail</groupId><artifactId>test-server</artifactId><version>1</version>
  <dependencies>{}</dependencies>
</project>"""
DEPENDENCY = (
    "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
)
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"


class Unavailable(Exception):
    """This machine cannot install or run a program. The message says why."""


def cache_dir() -> Path:
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sqa-tail"
    path.mkdir(parents=True, exist_ok=True)
    return path


def program(name: str) -> str:
    found = shutil.which(name)
    if found is None:
        raise Unavailable(f"{name} is not on PATH")
    return found


def conda(*specs: str) -> Path:
    """Install pinned conda-forge packages, such as `mongodb=8.3.7`; return their bin directory."""

    def build(prefix: Path) -> None:
        channel = ["--override-channels", "-c", "conda-forge"]
        # micromamba's package cache is common to every prefix.
        with FileLock(cache_dir() / "micromamba.lock"):
            _run(program("micromamba"), "create", "-y", "-q", "-p", str(prefix), *channel, *specs)

    return cached("-".join(specs), build) / "bin"


def maven(*coordinates: str) -> Path:
    """Fetch `group:artifact:version` jars with their dependencies; return their directory."""

    def build(target: Path) -> None:
        mvn = program("mvn")
        target.mkdir()
        pom = target / "pom.xml"
        pom.write_text(POM.format("".join(DEPENDENCY.format(*c.split(":")) for c in coordinates)))
        _run(mvn, "-B", "-q", "-f", str(pom), COPY_JARS, f"-DoutputDirectory={target / 'lib'}")

    return cached("-".join(c.split(":", 1)[1] for c in coordinates), build) / "lib"


def debian(*packages: str, provides: str) -> Path:
    """Find `provides` (a command, or an absolute glob), installing the packages if it is absent."""
    with FileLock(cache_dir() / "apt.lock"):
        if found := locate(provides):
            return found
        if os.geteuid() != 0:
            raise Unavailable(f"{provides} is missing: apt-get install {' '.join(packages)}")
        apt = [program("apt-get"), "-q", "-o", "DPkg::Lock::Timeout=300"]
        _run(*apt, "update")
        _run(*apt, "install", "-y", "--no-install-recommends", *packages)
        if found := locate(provides):
            return found
        raise Unavailable(f"{' '.join(packages)} did not provide {provides}")


def locate(name: str) -> Path | None:
    if name.startswith("/"):
        return max(Path("/").glob(name[1:]), default=None)
    found = shutil.which(name)
    return Path(found) if found else None


def cached(name: str, build: Callable[[Path], None]) -> Path:
    """Have `build` create a directory, unless an earlier call saw it through to the end."""
    target = cache_dir() / re.sub(r"[^\w.]+", "-", name)
    # Conda prefixes cannot be moved, so a marker stands in for an atomic rename.
    complete = target / ".complete"
    with FileLock(f"{target}.lock"):
        if not complete.exists():
            shutil.rmtree(target, ignore_errors=True)
            build(target)
            complete.touch()
    return target


def _run(*command: str) -> None:
    done = subprocess.run(
        command,
        env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if done.returncode:
        raise Unavailable(f"`{' '.join(command)}` failed:\n{done.stdout[-1500:]}")
