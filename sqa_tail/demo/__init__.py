"""`sqa-tail demo`: the real tail against the simulated snappy, with no server."""
