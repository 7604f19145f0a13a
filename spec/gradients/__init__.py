"""The backward pass of an op, derived from its program."""
