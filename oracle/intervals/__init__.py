"""Accepted sets for programs, by pushing intervals through their nodes."""
