"""Every public name is documented, listed and typed."""

import inspect

import pytest

import reference_pages

SECTIONS = reference_pages.sections()
CALLABLES = {
    name: value
    for title in ("Functions", "Model", "Plots")
    for name, value in SECTIONS[title].items()
    if inspect.isfunction(value)
}
METHODS = {
    f"{owner}.{name}": value
    for owner, cls in SECTIONS["Classes"].items()
    for name, value in reference_pages.members(cls).items()
    if inspect.isfunction(value)
}


def test_the_index_is_up_to_date():
    """`python docs/tools/reference_pages.py` rewrites it."""
    assert reference_pages.INDEX.read_text(encoding="utf-8") == reference_pages.index()


@pytest.mark.parametrize("name", CALLABLES | METHODS)
def test_a_function_documents_its_arguments_its_result_and_an_example(name):
    function = (CALLABLES | METHODS)[name]
    text, signature = inspect.getdoc(function) or "", inspect.signature(function)
    is_method = name in METHODS or name.startswith("model.")
    assert "Args:" in text or len(signature.parameters) <= is_method
    assert "Returns:" in text or signature.return_annotation in (None, "None")
    assert ">>>" in text
