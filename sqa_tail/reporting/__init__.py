"""Shows stored results: `gaps` in the terminal, and the report as a file or a live page."""
