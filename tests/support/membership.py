"""Asks whether an accepted set holds a result, however wide the set is."""

from functools import partial

from opconform.oracle import assert_conforms

assert_accepted = partial(assert_conforms, allow_inconclusive=True)


def accepts(op, inputs, result, **keywords):
    try:
        assert_accepted(op, inputs, result, **keywords)
    except AssertionError as error:
        assert "allowed" in str(error), error
        return False
    return True
