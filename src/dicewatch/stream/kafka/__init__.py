"""The Kafka client: connections, fetching, producing and group membership."""
