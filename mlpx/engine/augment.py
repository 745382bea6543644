"""The built-in augmentations of `dataset.augment`: random warps of images, and noise."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Shaped

from mlpx.data.encoder.arrays import ArrayEncoder, image_shape
from mlpx.data.encoder.base import Encoder
from mlpx.data.rows import scaled_pixels
from mlpx.errors import UsageError
from mlpx.nn.dropout import fold_in, random_bits

FOR_IMAGES = ("shift", "rotate", "scale", "shear", "elastic", "flip")
GRID = 6  # An elastic distortion is drawn at this many points along each side, and smoothed.

Positions = Float[Array, "batch height width"]


@dataclass(frozen=True)
class Augmentation:
    """The strength of each augmentation, and what it needs to know about the inputs."""

    shift: float = 0
    rotate: float = 0
    scale: float = 0
    shear: float = 0
    elastic: float = 0
    flip: bool = False
    noise: float = 0
    mixup: float = 0  # The training step applies this one, as it changes the loss too.

    continuous: int = 0  # This many leading numbers get noise.
    shape: tuple[int, ...] = ()  # An image's shape, if it is warped.
    scales: tuple[tuple[float, float], ...] = ()  # Each pixel's centre and factor, if they differ.

    @classmethod
    def of(cls, settings: Mapping[str, Any], encoder: Encoder) -> "Augmentation | None":
        if not any(settings.values()):
            return None
        made = cls(**settings, continuous=encoder.widths[1])
        if (made.noise and not made.continuous) or not encoder.widths[0]:
            raise UsageError("dataset.augment needs a continuous feature, and the data has none.")
        if not (warps := [name for name in FOR_IMAGES if settings.get(name)]):
            return made
        if not isinstance(encoder, ArrayEncoder) or not (shape := image_shape(encoder.shape)):
            raise UsageError(
                f"dataset.augment.{warps[0]} is for images, and noise and mixup for any data.",
                "Give images as arrays of shape [rows, height, width], with any 3 colours last.",
            )
        return replace(
            made, shape=shape, scales=tuple((s.centre, s.factor) for s in encoder.scales)
        )

    def __call__(self, numbers: Shaped[Array, "batch numbers"], key: Array) -> Array:
        x = self._warped(numbers, key) if self.shape else scaled_pixels(numbers)
        if self.noise:
            strengths = np.float32(self.noise) * (np.arange(x.shape[1]) < self.continuous)
            x += strengths[None] * _normal(x.shape, fold_in(key, 0))
        return x

    def _warped(self, numbers: Array, key: Array) -> Array:
        if self.scales:  # Move the pixels in their own units.
            centre, factor = np.array(self.scales, np.float32).T[:, None]
            numbers = centre + numbers / np.where(factor, factor, np.inf)
        images = numbers.reshape(-1, *self.shape)
        colours_last = len(self.shape) == 3 and self.shape[2] == 3
        images = jnp.moveaxis(images, 3, 1) if colours_last else images
        images = images.reshape(len(images), -1, *images.shape[-2:])
        warped = _sampled(images, *self._sources(images.shape, key))
        warped = (jnp.moveaxis(warped, 1, 3) if colours_last else warped).reshape(numbers.shape)
        if self.scales:
            return (warped - centre) * factor
        return warped / 255 if numbers.dtype == np.uint8 else warped

    def _sources(self, shape: tuple[int, ...], key: Array) -> tuple[Positions, Positions]:
        """Draw, for each pixel, the row and the column at which it samples the original image."""
        rows, _, height, width = shape
        draws = _uniform((7, rows), fold_in(key, 1))[:, :, None, None]
        angle, shear = np.deg2rad(self.rotate) * draws[0], self.shear * draws[1]
        y = jnp.arange(height, dtype=np.float32)[None, :, None] - (height - 1) / 2
        x = jnp.arange(width, dtype=np.float32)[None, None, :] - (width - 1) / 2
        y, x = y * (1 + self.scale * draws[2]), x * (1 + self.scale * draws[3]) + shear * y
        x = jnp.where(draws[4] < 0, -x, x) if self.flip else x
        sine, cosine = lax.optimization_barrier((jnp.sin(angle), jnp.cos(angle)))
        y, x = cosine * y + sine * x, cosine * x - sine * y
        y, x = (
            y + self.shift * draws[5] + (height - 1) / 2,
            x + self.shift * draws[6] + (width - 1) / 2,
        )
        if not self.elastic:
            return y, x
        grid = _normal((2 * rows, GRID**2), fold_in(key, 2)) * self.elastic
        field = (grid @ np.kron(_smoothing(height), _smoothing(width))).reshape(
            2, rows, height, width
        )
        return y + field[0], x + field[1]


def _smoothing(size: int) -> Float[np.ndarray, "grid size"]:
    """Return Gaussian weights that spread independent draws into a field of the same variance."""
    distances = np.arange(GRID)[:, None] - np.linspace(0, GRID - 1, size)[None]
    weights = np.exp(-(distances**2))
    return (weights / np.linalg.norm(weights, axis=0, keepdims=True)).astype(np.float32)


def _sampled(
    images: Shaped[Array, "batch colours height width"], y: Positions, x: Positions
) -> Array:
    """Sample images bilinearly. Beyond an edge, its pixels repeat."""
    *_, height, width = images.shape
    y, x = y.clip(0, height - 1)[:, None], x.clip(0, width - 1)[:, None]
    top, left = y.astype(jnp.int32), x.astype(jnp.int32)
    padded = jnp.pad(images, ((0, 0), (0, 0), (0, 1), (0, 1)))
    corners = [padded[..., i : i + height, j : j + width] for i in (0, 1) for j in (0, 1)]
    first = np.arange(images.size, step=height * width, dtype=np.int32)
    index = first.reshape(*images.shape[:2], 1, 1) + top * width + left

    def gathered(corner: Array) -> Array:
        return (
            corner.reshape(-1).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
        )

    if images.dtype == np.uint8:  # Four bytes fit in one number, so one gather serves all corners.
        packed = sum(corner.astype(jnp.uint32) << 8 * n for n, corner in enumerate(corners))
        packed = lax.optimization_barrier(gathered(lax.optimization_barrier(packed)))
        a, b, c, d = (
            (packed >> 8 * n & 255).astype(jnp.int32).astype(jnp.float32) for n in range(4)
        )
    else:
        a, b, c, d = map(gathered, corners)
    upper, lower = a + (b - a) * (x - left), c + (d - c) * (x - left)
    return upper + (lower - upper) * (y - top)


def _uniform(shape: tuple[int, ...], key: Array) -> Array:
    """Draw between -1 and 1, and never those two."""
    return ((random_bits(shape, key) >> 9).astype(jnp.int32) + 0.5) / 2**22 - 1


def _normal(shape: tuple[int, ...], key: Array) -> Array:
    return 2**0.5 * lax.erf_inv(_uniform(shape, key))
