"""Simulated workers, which drive the real `trust/` code."""
