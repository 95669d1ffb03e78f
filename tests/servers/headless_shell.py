"""Chromium's headless shell, as Playwright installs it. It opens no window for each context."""

from pathlib import Path

from tests.servers.install import debian


def executable() -> Path:
    return debian(
        "chromium-headless-shell", "fonts-dejavu-core", provides="chromium-headless-shell"
    )
