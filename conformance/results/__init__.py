"""What a run found, the files that keep it, and how two runs differ."""
