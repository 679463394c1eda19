"""Public functions whose parameters are the fields of a dataclass."""

import inspect
import textwrap
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any, cast


def accept_fields[**P, Arguments, Result](
    arguments_class: Callable[P, Arguments],
) -> Callable[[Callable[[Arguments], Result]], Callable[P, Result]]:
    """Turn a function of one dataclass instance into a function with the parameters of that class's constructor.

    Type checkers, editors and `help` all see the constructor's parameters.

    Parameters
    ----------
    arguments_class
        A dataclass. The `doc` of its fields replaces ``{parameters}`` in the decorated function's docstring.
    """

    def decorate(function: Callable[[Arguments], Result]) -> Callable[P, Result]:
        signature = inspect.signature(arguments_class).replace(return_annotation=function.__annotations__["return"])

        @wraps(function)
        def call_with_fields(*args: P.args, **kwargs: P.kwargs) -> Result:
            try:
                signature.bind(*args, **kwargs)
            except TypeError as error:  # name the function, not the class
                raise TypeError(f"{function.__name__}() {error}") from None
            return function(arguments_class(*args, **kwargs))

        docs = {field.name: inspect.cleandoc(field.doc or "") for field in fields(cast("Any", arguments_class))}
        parameters = "\n".join(f"{name}\n{textwrap.indent(docs[name], '    ')}" for name in signature.parameters)
        call_with_fields.__doc__ = (function.__doc__ or "").replace("{parameters}", parameters)
        call_with_fields.__annotations__ = {
            name: parameter.annotation for name, parameter in signature.parameters.items()
        }
        call_with_fields.__annotations__["return"] = signature.return_annotation
        call_with_fields.__signature__ = signature  # type: ignore[attr-defined]
        return call_with_fields

    return decorate
