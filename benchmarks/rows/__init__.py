"""One function for each table of docs/performance.md."""
