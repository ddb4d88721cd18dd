"""The detector on Kafka: routers, shards, their recovery and their topics."""
