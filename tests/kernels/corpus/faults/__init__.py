"""One file for each family of ops. Every fault has a witness, which tests/conformance/test_witnesses.py checks."""
