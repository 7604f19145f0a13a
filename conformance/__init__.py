"""Case generation, judging, shrinking and results."""
