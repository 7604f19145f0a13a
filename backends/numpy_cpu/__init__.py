"""The conforming reference backend."""
