"""Executors, pinning, attribution and exclusion: all that names Spark's private classes."""
