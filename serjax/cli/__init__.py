"""The command line: parse arguments, call one function, print."""

import io
import os
import sys

from serjax.cli.commands import app
from serjax.core.errors import InputError, explain
from serjax.core.machine import cache_home
from serjax.core.progress import notify


def main() -> None:
    _cache_compiled_programs()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="surrogateescape")  # file names need not be UTF-8
    try:
        app(prog_name="serjax")
    except (InputError, OSError) as error:
        notify(f"error: {explain(error)}")
        sys.exit(1)


def _cache_compiled_programs() -> None:
    """Compiling takes longer than the rest of a short command. JAX reads these at its import."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_home() / "compiled"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
