"""What a contract's author uses before any event is verified: examples, warnings, diff, schema."""
