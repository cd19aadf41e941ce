"""Small videos, written with PyAV."""

from fractions import Fraction

import av
import numpy as np


def write_video(path, pictures, rate=25, sound=None, times=None, rotation=0):
    """`sound` is mono at 16 kHz. `times` are each picture's, in seconds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    tick = Fraction(1, 1000)
    with av.open(str(path), "w") as container:
        video = container.add_stream("libx264", rate, options={"crf": "12", "preset": "ultrafast"})
        video.cctx.height, video.cctx.width = pictures[0].shape[:2]
        video.cctx.time_base, video.cctx.gop_size = tick, 10
        if rotation:
            video.set_display_rotation(rotation)
        if sound is not None:
            audio = container.add_stream("alac", 16_000, layout="mono")
            samples = np.int16(np.round(sound[None] * 32767))
            frame = av.AudioFrame.from_ndarray(samples, "s16", "mono")
            frame.sample_rate, frame.pts = 16_000, 0
            container.mux([*audio.encode(frame), *audio.encode()])
        for number, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            frame.pts = round(1000 * (number / rate if times is None else times[number]))
            frame.time_base = tick
            container.mux(video.encode(frame))
        container.mux(video.encode())
    return path


def read_pictures(path, count=None):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)][:count]


def plain(level, height=32, width=32):
    """Of one grey level or colour, but for a corner, since a blank picture is no face."""
    picture = np.full((height, width, 3), level, np.uint8)
    picture[:4, :4] = 255 - picture[0, 0] // 2
    return picture
