"""The protocol as a state machine: answers go in, assignments and verdicts come out.

It has no I/O, no clock and no Spark, and it is not thread-safe.
"""
