"""From a take's video to the crops that records store."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

from serjax.core.errors import InputError
from serjax.media.video import Footage
from serjax.records.reels import SHAPES, Spool

if TYPE_CHECKING:
    from serjax.media.crops import Cropper


@dataclasses.dataclass(frozen=True)
class FaceReader:
    cropper: "Cropper"
    rate: float
    scratch: Path

    def __call__(self, footage: Footage, most_minutes: int) -> tuple[dict[str, Spool], str]:
        """The kinds of crop that it has, and what a user should know."""
        from serjax.media.crops import Tally

        spools, tally = {kind: Spool(str(self.scratch)) for kind in SHAPES}, Tally()
        for crop in self.cropper(footage, self.rate, lips=True):
            spools[crop.kind].add(crop.jpeg)
            tally.add(crop)
            if spools["faces"].frames > most_minutes * 60 * self.rate + 1:
                raise InputError(f"is longer than {most_minutes} minutes")
        return {kind: spool for kind, spool in spools.items() if spool.found}, tally.remark()
