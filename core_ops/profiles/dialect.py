"""What a caller or a file may ask of the core, which itself has none of NNAPI's limits."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Dialect:
    """A model file has its format's. Single operations and JSON graphs have their profile's."""

    within_nnapi: bool = False  # what NNAPI lacks is refused
    tensors_as_scalars: bool = False  # a tensor of one element may stand for a scalar parameter
    # Outputs may repeat or be inputs or constants, and there may be no operation at all.
    any_outputs: bool = False
