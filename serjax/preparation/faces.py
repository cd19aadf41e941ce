"""From a take's video to the crops that records store."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

from serjax.core.errors import InputError
from serjax.media.video import Footage
from serjax.records.reels import SHAPES, Spool

if TYPE_CHECKING:
    from serjax.media.crops import Cropper

NO_FACE = "shows no face"
CROWDED = "shows several faces, so the largest was followed"


@dataclasses.dataclass(frozen=True)
class FaceReader:
    cropper: "Cropper"
    rate: float
    scratch: Path

    def __call__(self, footage: Footage, most_minutes: int) -> tuple[dict[str, Spool], str]:
        """The kinds of crop that it has, and what a user should know."""
        spools, crowd = {kind: Spool(str(self.scratch)) for kind in SHAPES}, 0
        for crop in self.cropper(footage, self.rate, lips=True):
            spools[crop.kind].add(crop.jpeg)
            crowd = crop.crowd
            if spools["faces"].frames > most_minutes * 60 * self.rate + 1:
                raise InputError(f"is longer than {most_minutes} minutes")
        found = {kind: spool for kind, spool in spools.items() if spool.found}
        return found, CROWDED * (crowd > 1) if "faces" in found else NO_FACE
