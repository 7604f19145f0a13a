"""Making, judging and shrinking the cases of a formula."""
