"""The pytest plugin, and fault injection."""
