"""A job-search chat that stands in for metaintro-chat."""
