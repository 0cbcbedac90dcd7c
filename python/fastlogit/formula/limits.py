"""How large a formula and its design may be. docs/formulas.md lists these."""

LENGTH = 200_000
"""Characters in a formula."""

NESTING = 100
"""Brackets and operators inside one another."""

TERMS = 50_000
"""Terms, once the operators are expanded."""

INTERACTION = 32
"""Variables in one term."""

EXPANSION = 500_000
"""Terms formed on the way, repeats included."""

DEPTH = 32
"""Operations inside one another in a variable, which every export must be able to nest."""

OPERATIONS = 5_000
"""Operations in one variable."""

CONSTANTS = 10_000
"""Values in a sequence such as ``1:5``, intervals of ``cut``, or cells of ``interaction``."""

NUMBERS = 5_000_000
"""Constants and curves' coefficients in a whole formula; and entries of its contrast matrices."""

NAMES = 200_000_000
"""Characters that terms' names add up to, over all their coefficients."""

COLUMNS = 2_000_000
"""Coefficients."""

CELLS = 2**53
"""Combinations of crossed factors, occurring or not, which the core numbers as floats."""

POLY_DEGREE = 25
SPLINE_DEGREE = 10
SPLINE_KNOTS = 200

BINS = 100
SPECIAL_VALUES = 20
"""Values that ``bins`` sets apart, each in a bin of its own."""

NUMBERED_LEVELS = 200
"""Levels of a factor in ``as.numeric`` or ``interaction``, each of which costs a row a test."""

CONTRAST_LEVELS = {"poly": 95, "sum": 1_000, "helmert": 1_000}
"""Levels of a factor whose contrasts are a matrix."""
