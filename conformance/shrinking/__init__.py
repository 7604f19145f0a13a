"""From a failing case to the smallest one that a fresh process reproduces."""
