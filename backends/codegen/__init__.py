"""What the backends that generate code share."""
