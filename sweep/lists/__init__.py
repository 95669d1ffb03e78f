"""Lists of keys or inputs, as people and spreadsheets save them: text, CSV or TSV."""

from sweep.lists.keys import KeyList, list_lines, parse_list, read_bytes, read_list

__all__ = ["KeyList", "list_lines", "parse_list", "read_bytes", "read_list"]
