"""IF and WHILE. A subgraph's name is its index in the file."""

import numpy as np

from core_ops.model import Operand
from core_ops.model.types import SUBGRAPH
from core_ops.tflite.site import Site, translates


def _subgraph(site: Site, role: str) -> Operand:
    return Operand(SUBGRAPH, (), np.array(str(site.option(f"{role}_subgraph_index")), object))


@translates("IF")
def _if(site: Site) -> None:
    site.emit(
        "IF", site.input(0), _subgraph(site, "then"), _subgraph(site, "else"), *site.inputs[1:]
    )


@translates("WHILE")
def _while(site: Site) -> None:
    site.emit("WHILE", _subgraph(site, "cond"), _subgraph(site, "body"), *site.inputs)
