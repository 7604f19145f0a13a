"""From a spec and a seed to cases."""
