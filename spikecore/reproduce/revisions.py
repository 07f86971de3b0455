"""Revision numbers of the code behind stored rows. Rows of another revision are kept, but never reused.

Raise a number whenever that code's output changes by more than rounding; tests/test_revisions.py fails until
you do. An experiment's own code has the `revision` in its declaration.
"""

SAMPLER = 1

# An estimator that is not listed is at revision 1.
ESTIMATORS: dict[str, int] = {}


def of_estimator(name: str) -> int:
    return ESTIMATORS.get(name, 1)
