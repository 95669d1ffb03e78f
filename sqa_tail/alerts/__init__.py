"""Prometheus rules, generated from a contract. `generate` puts the modules' rules together."""
