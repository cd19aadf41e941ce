"""Times `serjax prepare` on one talking-face video, looped and enlarged, as a whole process.

python -m benchmarks.video VIDEO DETECTOR [--height N] [--seconds N ...]
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import av
import numpy as np

from benchmarks.harness import time_command
from serjax.media.audio import read_audio, resample

RATE, SOUND_RATE = 25, 48_000


def write_looped(source: Path, target: Path, height: int, seconds: int) -> None:
    """H.264 and stereo AAC. One pass of the pictures is encoded, and its packets are repeated."""
    sound = resample(*read_audio(source), SOUND_RATE)
    with av.open(str(source)) as original, av.open(str(target), "w") as out:
        video, audio = out.add_stream("libx264", RATE), out.add_stream("aac", SOUND_RATE)
        frames = [frame.to_ndarray(format="rgb24") for frame in original.decode(video=0)]
        shape = frames[0].shape
        video.cctx.height, video.cctx.width = height, round(height * shape[1] / shape[0] / 2) * 2
        pictures = [*(av.VideoFrame.from_ndarray(x, "rgb24") for x in frames), None]
        packets = [packet for picture in pictures for packet in video.encode(picture)]
        stereo = np.stack([np.resize(sound[n % len(sound)], SOUND_RATE * 3) for n in (0, 1)])
        for start in range(0, seconds * RATE, len(frames)):
            for packet in packets:
                copy = av.Packet(bytes(packet))
                copy.pts, copy.dts = packet.pts + start, packet.dts + start
                copy.stream, copy.time_base, copy.is_keyframe = (
                    video,
                    packet.time_base,
                    packet.is_keyframe,
                )
                out.mux(copy)
            block = av.AudioFrame.from_ndarray(np.float32(stereo), "fltp", "stereo")
            block.sample_rate = SOUND_RATE
            out.mux(audio.encode(block))
        out.mux(audio.encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("video", type=Path, help="3 s at 25 frames a second, as GRID's are")
    parser.add_argument("detector", help="YuNet's file")
    parser.add_argument("--height", type=int, nargs="+", default=[288, 1080])
    parser.add_argument("--seconds", type=int, nargs="+", default=[30, 300])
    options = parser.parse_args()
    print("| Height | Length | Time | Times real time | Peak memory |\n" + "|---" * 5 + "|")
    for height, seconds in itertools.product(options.height, options.seconds):
        with tempfile.TemporaryDirectory() as scratch:
            clip = Path(scratch, "corpus/talker/neutral/clip.mp4")
            clip.parent.mkdir(parents=True)
            write_looped(options.video, clip, height, seconds)
            taken, peak = time_command(
                *("prepare", "folder", f"{scratch}/corpus", "--out", f"{scratch}/records"),
                *("--detector", options.detector),
            )
        print(f"| {height} | {seconds} s | {taken:.1f} s | {seconds / taken:.1f} | {peak:.0f} MB |")


if __name__ == "__main__":
    main()
