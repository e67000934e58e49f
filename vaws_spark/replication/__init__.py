"""The stage runner, and the RDD API on top of it."""
