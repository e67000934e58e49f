"""What happened, for people to read. It only consumes events."""
