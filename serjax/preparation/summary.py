"""What `prepare` tells its user."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from serjax.core.audio import SAMPLE_RATE
from serjax.core.errors import name_some
from serjax.corpora.listing import Skip
from serjax.records.index import Records
from serjax.records.schema import REMARKS_FILE, SKIPS_FILE

_NAMES_SHOWN = 6
_REASONS_SHOWN = 12


@dataclass(frozen=True)
class Copies:
    """Clips with identical audio. The first is kept, unless their labels disagree."""

    names: list[str]
    labels: list[str]

    @property
    def conflicts(self) -> bool:
        return len(set(self.labels)) > 1

    def skips(self) -> list[Skip]:
        if self.conflicts:
            reason = f"has the same audio under different labels ({', '.join(self.labels)})"
            return [Skip(name, reason) for name in self.names]
        return [Skip(name, f"is a duplicate of {self.names[0]}") for name in self.names[1:]]


@dataclass(frozen=True)
class Summary:
    records: Records
    source: Path
    skips: list[Skip]  # every clip left out, duplicates included
    duplicates: list[Copies]
    remarks: list[Skip]  # on clips that were kept

    def describe(self) -> str:
        records = self.records
        hours = records.lengths.sum() / SAMPLE_RATE / 3600
        duration = f"{hours:.2f} hours" + (f" ({hours * 3600:.0f} s)" if hours < 0.1 else "")
        speakers = sorted(set(records.speakers))
        lines = [
            f"Prepared {len(records)} clips, {duration}, in {records.folder}",
            f"Speakers ({len(speakers)}): {name_some(speakers, most=30)}",
            f"Labels ({len(set(records.labels))}): {_counts(records.labels)}",
        ]
        if any(records.splits):
            lines.append(f"Splits: {_counts(records.splits)}")
        if mute := int((records.lengths == 0).sum()):
            lines.append(f"{'With' if records.reels else 'Text alone, with'} no sound: {mute}")
        for kind, reel in records.reels.items():
            share = reel.found.sum() / reel.frames.sum()
            lines.append(
                f"{kind.capitalize()}: {records.has(kind).sum()} clips at {reel.rate:g} frames a "
                f"second, with a face in {share:.0%} of the frames"
            )
        if self.remarks:
            lines += [f"Kept with what they have, all listed in {records.folder / REMARKS_FILE}"]
            lines.append(describe_skips(self.remarks, self.source))
        if records.transcribed.any():
            lines.append(f"Transcribed from speech: {records.transcribed.sum()}")
        if records.array is not None:
            lines.append(f"Channels: {records.channels}")
        if self.duplicates:
            lines.append(f"Duplicates: {len(self.duplicates)} (sets of clips with identical audio)")
        lines.append(f"Skipped: {len(self.skips)}")
        if self.skips:
            lines[-1] += f", all listed in {records.folder / SKIPS_FILE}"
            lines.append(describe_skips(self.skips, self.source))
        return "\n".join(lines)


def _counts(names: Iterable[str]) -> str:
    counts = sorted(Counter(names).items())
    return name_some((f"{name} {count}" for name, count in counts), most=30)


def describe_skips(skips: Iterable[Skip], source: Path) -> str:
    """A line for each reason, with paths given from the source's folder."""
    names = defaultdict(list)
    for skip in skips:
        names[skip.reason].append(skip.name)
    lines = [f"  {name_some(each, _NAMES_SHOWN)}: {reason}" for reason, each in names.items()]
    if len(lines) > _REASONS_SHOWN:
        lines[_REASONS_SHOWN:] = [f"  and {len(lines) - _REASONS_SHOWN} more reasons"]
    folder = source if source.is_dir() else source.parent
    return "\n".join(lines).replace(f" {folder}/", " ")
