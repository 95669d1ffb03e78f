"""Real servers for tests. See docs/development.md."""
