"""What the input pipeline yields and the step takes."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int, Shaped

from serjax.core.scenes import Scenes


class Sentences(NamedTuple):
    words: Int[np.ndarray | Array, "batch word"]  # their numbers in the lexicon
    vectors: Float[np.ndarray | Array, "batch word width"]
    lengths: Int[np.ndarray | Array, " batch"]
    bases: Float[np.ndarray | Array, "batch word frequency"]  # empty but for the Fourier filter


# Not None, which tf.data cannot carry.
MaybeSentences = Sentences | tuple[()]
MaybeFaces = Shaped[np.ndarray | Array, "batch frame ..."] | tuple[()]  # zeros where there is none


class Batch(NamedTuple):
    """Rows past the last example are padding: zero length and zero weight."""

    inputs: Shaped[np.ndarray | Array, "batch time ..."]  # int16 samples, or cached features
    gains: Float[np.ndarray | Array, " batch"]  # turns each row of inputs into its true values
    lengths: Int[np.ndarray | Array, " batch"]
    labels: Int[np.ndarray | Array, " batch"]
    weights: Float[np.ndarray | Array, " batch"]
    sentences: MaybeSentences = ()
    faces: MaybeFaces = ()
    scenes: Scenes | tuple[()] = ()  # in place of the inputs, if the step mixes

    def values(self) -> Float[np.ndarray | Array, "batch time ..."]:
        return self.inputs * self.gains.reshape(-1, *[1] * (self.inputs.ndim - 1))
