"""Op specs, dtypes and the program form.

Worker processes import this package with only NumPy and ml_dtypes installed, so it imports nothing itself.
"""
