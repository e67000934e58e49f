"""The `vaws` command."""
