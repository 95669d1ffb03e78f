"""Where events come from: Kafka, ClickHouse or a file, behind the interface in `base`."""
