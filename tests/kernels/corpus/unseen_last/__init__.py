"""Faults to measure a first try on, at the end of a change of the generator. Do not read them before that."""
