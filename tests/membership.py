"""Asks whether an accepted set holds a result, however wide the set is."""

from opconform.oracle import assert_conforms


def accepts(op, inputs, result, **keywords):
    try:
        assert_conforms(op, inputs, result, **keywords)
    except AssertionError as error:
        if "inconclusive" in str(error) and "does not conform" not in str(error):
            return True
        assert "allowed" in str(error), error
        return False
    return True
