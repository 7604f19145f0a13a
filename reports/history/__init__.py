"""Scores and serious failures over time: from a folder of earlier results to a section of report.html."""
