"""The files that are installed with the package."""

from pathlib import Path

SHIPPED = Path(__file__).parents[1] / "shipped"
WAV2VEC2 = "facebook/wav2vec2-base-960h"  # the default encoder and transcriber

# A wheel holds a copy of the checkout's folder.
_RECIPES = (SHIPPED / "configs", SHIPPED.parents[1] / "configs")


def find_config(path: Path) -> Path:
    """Outside a checkout, `configs/NAME` means the installed recipe, unless that file exists."""
    if path.exists() or path.parts[:1] != ("configs",):
        return path
    installed = (home.joinpath(*path.parts[1:]) for home in _RECIPES)
    return next(filter(Path.is_file, installed), path)
