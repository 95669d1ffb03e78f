"""llama.cpp's server, with small instruction-tuned models from Hugging Face."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.servers.base import Server
from tests.servers.install import Unavailable, cached, conda

MODELS = ("HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct")
CONVERTER_NEEDS = ("gguf", "huggingface_hub", "ml_dtypes", "safetensors")


def model_file(name: str) -> Path:
    """Downloaded and converted once, by an environment of its own."""

    def environment(target: Path) -> None:
        _run(sys.executable, "-m", "venv", target)
        _run(target / "bin/pip", "install", "-q", *CONVERTER_NEEDS)

    def convert(target: Path) -> None:
        python = cached("gguf-converter", environment) / "bin/python"
        target.mkdir()
        _run(
            python, "-P", Path(__file__).with_name("llama_convert.py"), name, target / "model.gguf"
        )

    return cached(name, convert) / "model.gguf"


def _run(*command: object) -> None:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise Unavailable(f"{command[0]} failed:\n{done.stderr[-1500:]}")


@dataclass(kw_only=True)
class Llama(Server):
    """One OpenAI-compatible endpoint at `url`/v1, for models named as after the slash."""

    name = "llama"

    models: tuple[str, ...] = MODELS
    threads: int = 1

    @property
    def model_names(self) -> list[str]:
        return [model.partition("/")[2] for model in self.models]

    def command(self) -> list[str]:
        folder = self.directory / "models"
        folder.mkdir(exist_ok=True)
        for model, name in zip(self.models, self.model_names, strict=True):
            (folder / f"{name}.gguf").unlink(missing_ok=True)
            (folder / f"{name}.gguf").symlink_to(model_file(model))
        return [
            str(conda("llama.cpp=9222=cpu*") / "llama-server"),
            *("--host", self.host, "--port", str(self.port), "--models-dir", str(folder)),
            *("--threads", str(self.threads), "--parallel", "1", "--ctx-size", "1024"),
            *("--offline", "--no-webui"),
        ]

    def environment(self) -> dict[str, str]:
        return {"OMP_NUM_THREADS": str(self.threads), "LLAMA_CACHE": str(self.directory / "cache")}

    def ready(self) -> bool:
        return self.answers(f"{self.url}/health")
