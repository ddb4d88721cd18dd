"""What goes in and comes out: roll events as columns, and the messages."""
