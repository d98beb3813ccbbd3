"""Resource variables, once `state.py` has put the tensors of their values in place of handles."""

from core_ops.formats.tflite.context import TfliteContext, translates


@translates("VAR_HANDLE")
def _handle(context: TfliteContext) -> None:
    context.no_effect("container", "shared_name")
    context.rewrite("its variable becomes an input and an output, or a constant if it is only read")


@translates("CALL_ONCE")
def _call_once(context: TfliteContext) -> None:
    context.no_effect("init_subgraph_index")
    context.rewrite("it runs as the model loads, and gives the initial state")


@translates("READ_VARIABLE", "ASSIGN_VARIABLE")
def _copy(context: TfliteContext) -> None:
    context.emit("CAST", context.input(0))
