"""Recognises a file that is not JSON lines at all, so that it gets one error, not one a line."""

import re

_ARRAY = "is one JSON array, not one event a line; convert it with: jq -c '.[]'"
_NOT_JSON_LINES = (
    (rb"\x1f\x8b|\x28\xb5\x2f\xfd|PK\x03\x04|BZh\d1AY|\xfd7zXZ", "is compressed; unpack it first"),
    (rb"\xff\xfe|\xfe\xff|\{\x00\"\x00|\x00\{\x00\"", "is UTF-16; save it as UTF-8"),
    (rb"Obj\x01|PAR1", "is an Avro or Parquet file; export it as JSON lines"),
    (rb"\{[^\r\n]*\}\r\{", "ends its lines with CR alone; save it with LF or CRLF"),
    # One bad first line above good ones is not among these: it is an ordinary rejection.
    (rb"\[[ \t\r]*\n\s*[{\]]", _ARRAY),
    (rb"\[[ \t]*[{\]][^\n]*(?:\n\s*)?\Z", _ARRAY),
    (rb"\[[ \t]*\{(?:[^\n]*,\r?\n|[^\n]*\n[ \t,\"])", _ARRAY),
    (
        rb"\{[ \t\r]*\n(?:[ \t]+[^\s{]|\")",
        "is pretty-printed, not one event a line; convert it with: jq -c .",
    ),
)


def wrong_layout(head: bytes) -> str | None:
    """What is wrong with a file that begins so, as the end of a sentence."""
    head = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    return next((why for pattern, why in _NOT_JSON_LINES if re.match(pattern, head)), None)
