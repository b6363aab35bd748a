"""The SymPy expressions that a gate may hold: those that can be stored and differentiated."""

import sympy

FUNCTIONS: dict[str, type[sympy.Basic]] = {
    name: getattr(sympy, name)
    for name in [
        "Add",
        "Mul",
        "Pow",
        "Abs",
        "Max",
        "Min",
        "exp",
        "log",
        "sin",
        "cos",
        "tan",
        "asin",
        "acos",
        "atan",
        "atan2",
        "sinh",
        "cosh",
        "tanh",
    ]
}


def check_expression(expression: sympy.Expr) -> None:
    """Refuses an expression that is not real, or that calls a function outside `FUNCTIONS`."""
    if expression.is_Symbol or (expression.is_number and expression.is_real):
        return
    if expression.is_number or FUNCTIONS.get(expression.func.__name__) is not expression.func:
        raise ValueError(
            f"Expected gate parameters made of symbols, real numbers and the SymPy functions "
            f"{', '.join(FUNCTIONS)}, but got {expression}."
        )
    for argument in expression.args:
        check_expression(argument)
