"""From a plan to results: cells, sessions, workers and the gate."""
