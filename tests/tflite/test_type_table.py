from tests.tflite import type_table


def test_the_table_of_operators_and_types_is_current():
    is_current = type_table.PATH.read_text("utf-8") == type_table.page()
    assert is_current, "run `python -m tests.tflite.type_table`"
