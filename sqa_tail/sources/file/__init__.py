"""A JSON-lines file as a source."""

from sqa_tail.sources.file.settings import FileSettings
from sqa_tail.sources.file.source import FileSource

__all__ = ["FileSettings", "FileSource"]
