"""Guarded memory, and the checks of a call besides its values. Reproducers include these files."""
