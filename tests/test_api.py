"""Every public name is documented, listed and typed."""

import doctest
import inspect
import re

import pytest

import fastlogit as fl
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
    if callable(value)
}


def test_the_index_is_up_to_date():
    """`python docs/tools/reference_pages.py` rewrites it."""
    assert reference_pages.INDEX.read_text(encoding="utf-8") == reference_pages.index()


@pytest.mark.parametrize("name", CALLABLES | METHODS)
def test_a_function_documents_its_arguments_its_result_and_an_example(name):
    function = (CALLABLES | METHODS)[name]
    text, signature = inspect.getdoc(function) or "", inspect.signature(function)
    is_method = name in METHODS or name.startswith("model.")
    arguments = list(signature.parameters)[is_method:]
    section = text.partition("Args:")[2]
    lacking = [own for own in arguments if not re.search(rf"^    \**{own}:", section, re.M)]
    refers_to_another = section and re.search(r"[Aa]rguments.*?:(func|meth):", text, re.DOTALL)
    assert refers_to_another or lacking == []
    assert "Returns:" in text or signature.return_annotation in (None, "None")
    assert ">>>" in text


@pytest.mark.parametrize("method", [fl.Scorer.score, fl.Scorer.contributions])
def test_the_examples_of_compiled_methods_run(method):
    example = doctest.DocTestParser().get_doctest(method.__doc__, {"fl": fl}, "", None, None)
    assert doctest.DocTestRunner().run(example).failed == 0
