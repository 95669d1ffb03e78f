"""The contract file: its format (`spec`, `lookups`), and its compiled form (`model`, `load`)."""
