"""Whether Real-ESRGAN helps a recogniser of faces that are only a few pixels wide.

python -m benchmarks.small_faces RAVDESS UPSCALER [--pixels N] [--pattern GLOB] [--rate N]
"""

import argparse
import json
import tempfile
from pathlib import Path

import av
import numpy as np

from serjax.experiments.comparison import compare
from serjax.experiments.config import load_training_config
from serjax.experiments.cross_validation import train
from serjax.preparation.prepare import prepare


def shrink(source: Path, target: Path, pixels: int) -> None:
    """As a distant camera would record the face, with H.264's usual compression."""
    with av.open(str(source)) as original, av.open(str(target), "w") as small:
        stream = small.add_stream("libx264", original.streams.video[0].guessed_rate)
        stream.cctx.width = stream.cctx.height = pixels
        for frame in original.decode(video=0):
            picture = frame.to_ndarray(
                format="rgb24", width=pixels, height=pixels, interpolation="AREA"
            )
            small.mux(
                stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24"))
            )
        small.mux(stream.encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ravdess", type=Path, help="its ready-cropped videos")
    parser.add_argument("upscaler", help="a Real-ESRGAN file")
    parser.add_argument("--pixels", type=int, default=32)
    parser.add_argument("--pattern", default="*-01-01-??.mp4", help="by default, a quarter of them")
    parser.add_argument("--rate", type=float, default=1, help="frames a second")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, upscalers = Path(scratch), {"bicubic": None, "real-esrgan": options.upscaler}
        (folder / "small").mkdir()
        for path in options.ravdess.rglob(options.pattern):
            shrink(path, folder / "small" / path.name, options.pixels)
        for name, upscaler in upscalers.items():
            records = folder / f"{name}-records"
            prepare("ravdess", folder / "small", records, upscaler=upscaler, face_rate=options.rate)
            keys = [f"data.records={records}", "train.steps=150", "train.final=false"]
            train(load_training_config(Path("configs/ravdess/video.yaml"), keys), folder / name)
        print(json.dumps(compare([folder / name for name in upscalers]), indent=1))


if __name__ == "__main__":
    main()
