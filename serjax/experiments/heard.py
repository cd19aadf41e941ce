"""Whom a trained model has heard, so that it is never tested on them."""

from pathlib import Path

import numpy as np
from jaxtyping import Int

from serjax.core.files import read_json, write_json
from serjax.experiments.splits import Fold
from serjax.records.index import Records
from serjax.runs.layout import HEARD_FILE

# Corpus, then speaker, then the digests of their clips.
Heard = dict[str, dict[str, list[str]]]

# These kinds may hold any corpus, so their speakers may be any corpus's.
_UNNAMED_CORPORA = ("manifest", "folder")


def read_heard(model: Path) -> Heard:
    """A published file does not say."""
    return {} if model.is_file() else read_json(model / HEARD_FILE)


def write_heard(
    model: Path, records: Records, examples: Int[np.ndarray, " examples"], earlier: Heard
) -> None:
    """`earlier` is what the model that this one started from had heard."""
    write_json(model / HEARD_FILE, having_heard(records, examples, earlier))


def having_heard(records: Records, examples: Int[np.ndarray, " examples"], earlier: Heard) -> Heard:
    speakers: dict[str, list[str]] = {}
    for name, clip in zip(records.speakers[examples], records.digests[examples], strict=True):
        speakers.setdefault(str(name), []).append(str(clip))
    return joined(earlier, {records.corpus: speakers})


def joined(first: Heard, second: Heard) -> Heard:
    def corpus(one: dict[str, list[str]], other: dict[str, list[str]]) -> dict[str, list[str]]:
        return {x: sorted({*one.get(x, ()), *other.get(x, ())}) for x in sorted(one | other)}

    return {name: corpus(first.get(name, {}), second.get(name, {})) for name in first | second}


def familiar_speakers(heard: Heard, records: Records) -> set[str]:
    """The records' speakers who were heard, by their name or by any clip under another name."""
    names: set[str] = set()
    digests = []
    for corpus, speakers in heard.items():
        if corpus == records.corpus or {corpus, records.corpus} & set(_UNNAMED_CORPORA):
            names |= speakers.keys()
        digests += [clip for clips in speakers.values() for clip in clips]
    familiar = np.isin(records.speakers, list(names)) | np.isin(records.digests, digests)
    return set(records.speakers[familiar].tolist())


def leaked_speakers(heard: Heard, records: Records, fold: Fold) -> set[str]:
    """The fold's test speakers who were heard.

    An official split may train on some of them itself. What the fold trains on is then no leak.
    """
    own = set(records.digests[fold.heard].tolist())
    beyond = {
        corpus: {name: clips for name, clips in speakers.items() if not own.issuperset(clips)}
        for corpus, speakers in heard.items()
    }
    return familiar_speakers(beyond, records).intersection(records.speakers[fold.test].tolist())
