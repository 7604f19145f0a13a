"""How rounding errors reach a program's results: a first-order bound, and the noise test."""
