"""What the console reads and operators write. Kafka is the record; each instance keeps a disposable copy."""
