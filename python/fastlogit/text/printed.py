"""The notebook's view of a result that prints as text."""


class Printed:
    """A mixin that shows a result's `repr` in a notebook, in the style of the other results."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        from . import markup

        return markup.in_notebook(markup.html_text(repr(self)))
