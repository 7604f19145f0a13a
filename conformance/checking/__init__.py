"""Judges calls, and counts what they prove."""
