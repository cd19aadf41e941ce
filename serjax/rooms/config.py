"""The `rooms` section of a config. The defaults are the paper's, but for the image order."""

import dataclasses
from typing import Annotated

import pydantic

from serjax.core.config import Count, Positive, Range, Section, split_list

ANY_ARRAY = "any"

Side = Annotated[float, pydantic.Field(ge=2, le=30)]
Degrees = Annotated[float, pydantic.Field(ge=0, le=180)]


@dataclasses.dataclass(frozen=True)
class RoomsConfig(Section):
    array: str = "linear15"  # a preset, a file, or ANY_ARRAY for a new one in each room
    count: Annotated[Count, pydantic.Field(le=100_000)] = 400
    test_count: Annotated[Count, pydantic.Field(le=100_000)] = 48
    width: Range[Side] = (4, 10)  # and length
    height: Range[Side] = (3, 6)
    t60: Range[Annotated[Positive, pydantic.Field(le=3)]] = (0.14, 0.92)
    distance: Range[Annotated[float, pydantic.Field(ge=0.2, le=20)]] = (1, 5)
    rise: Range[float] = (0, 0)  # of a source above the array
    separation: Range[Degrees] = (0, 180)  # of the two talkers
    order: Annotated[int, pydantic.Field(ge=0, le=100)] = 40
    measured: str | None = None  # a folder of responses, in place of simulated ones
    channels: Annotated[tuple[Count, ...] | None, pydantic.BeforeValidator(split_list)] = None

    def __post_init__(self) -> None:
        if self.measured and self.array == ANY_ARRAY:
            raise ValueError("measured responses need the array that they were measured with")
