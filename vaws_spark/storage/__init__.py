"""Inputs that both replicas can read for themselves, and outputs that were read back."""
