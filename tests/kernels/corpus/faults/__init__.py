"""One file for each family of ops. Every fault has a witness, which tests/test_witnesses.py checks."""
