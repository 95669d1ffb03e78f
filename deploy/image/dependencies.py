"""Lists what the image installs: the project's dependencies, and the extras named as arguments."""

import sys
import tomllib
from pathlib import Path

# Embedded ClickHouse is larger than all the rest, and a container keeps its results on a server.
LEFT_OUT = "chdb-core"

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = [line for extra in sys.argv[1:] for line in project["optional-dependencies"][extra]]
for line in project["dependencies"] + extras:
    if not line.startswith(LEFT_OUT):
        sys.stdout.write(f"{line}\n")
