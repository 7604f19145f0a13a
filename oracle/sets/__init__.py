"""Accepted sets for a single op, whose inputs are points."""
