"""What a caller or a file may ask of the core, which itself has none of NNAPI's limits."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Dialect:
    """A model file has its format's. Single operations and JSON graphs have their profile's."""

    within_nnapi: bool = False  # what NNAPI lacks is refused
    tensors_as_scalars: bool = False  # a tensor of one element may stand for a scalar parameter
    # Outputs may repeat or be inputs or constants, and there may be no operation at all.
    any_outputs: bool = False
    # Without this, a result of rank 0 becomes [1], as in NNAPI, unless the call asks for rank 0:
    # by a tensor of that rank among its inputs or declared outputs, or by an empty list of sizes.
    keeps_rank_0: bool = False
    rank_0_has_level: bool = False  # as a delegate would hand such a tensor to NNAPI as [1]
