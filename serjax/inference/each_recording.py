"""Work on many recordings, of which a bad one must not stop the others."""

from collections.abc import Callable, Sequence

from serjax.core.errors import InputError, explain
from serjax.core.progress import progress_bar
from serjax.media.recording import Recording, Stream


def for_each_recording[Result](
    title: str,
    recordings: Sequence[Recording],
    work: Callable[[Recording, Stream], Result],
    needs_sound: bool = True,
) -> list[Result | InputError]:
    """The result for each opened recording, or its error in that place."""
    results: list[Result | InputError] = []
    with progress_bar(title, len(recordings)) as advance:
        for recording in recordings:
            try:
                with recording.open(needs_sound) as stream:
                    results.append(work(recording, stream))
            except (InputError, OSError) as error:
                results.append(InputError(explain(error)))
            advance(1)
    return results
