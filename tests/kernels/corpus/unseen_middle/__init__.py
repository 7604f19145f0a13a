"""Faults to measure a first try on, partway through a change of the generator. Do not read them before that."""
