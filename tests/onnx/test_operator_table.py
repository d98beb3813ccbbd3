from tests.onnx import operator_table


def test_the_list_of_translations_is_current():
    """The other lists depend on the version of the package onnx."""
    page = operator_table.PATH.read_text("utf-8")
    for how, names in operator_table.translated():
        assert f"| {how} | {names} |" in page, "run `python -m tests.onnx.operator_table`"
