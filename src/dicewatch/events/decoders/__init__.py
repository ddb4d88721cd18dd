"""From the bytes of messages to raw columns. Nothing here judges a field."""
