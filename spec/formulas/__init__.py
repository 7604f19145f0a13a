"""From a formula in a spec to a program. Formulas are parsed, and never run as Python."""
