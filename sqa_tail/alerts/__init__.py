"""Prometheus rules, generated from a contract. `generate` puts the other modules' rules together."""
