"""The true values of each elementwise op."""
