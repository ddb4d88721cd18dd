"""What routers and shards share: ownership, checkpoints and recovery."""
