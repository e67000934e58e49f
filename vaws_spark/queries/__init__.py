"""Verified DataFrames: physical plans cut into stages, and writes."""
