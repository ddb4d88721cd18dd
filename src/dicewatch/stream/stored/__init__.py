"""What the internal topics hold. What one release stored opens in every later one."""
