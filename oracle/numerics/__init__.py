"""Numbers that are wider than the dtype under test, and their arithmetic."""
