"""The built-in augmentations."""

import numpy as np
import pytest
from helpers.commands import RANDOM, SMALL, refused, train
from helpers.sample_data import arrays, churn

from mlpx.data.encoder.arrays import ArrayEncoder
from mlpx.engine.augment import Augmentation

IMAGES = np.random.default_rng(0).integers(0, 256, (64, 12, 16), np.uint8)


def augmented(images, scaling="none", **settings):
    encoder = ArrayEncoder.fit(images, np.arange(len(images)), scaling, "standard")
    inputs = images.reshape(len(images), -1)
    inputs = inputs if scaling == "pixels" else encoder._scaled(inputs.astype(float))
    return np.asarray(Augmentation.of(settings, encoder)(inputs, np.uint32(1))), encoder


def displacements(**settings):
    """Warp images whose colours are each pixel's row and column. The middle avoids the edges."""
    y, x = np.mgrid[-20:21, -20:21].astype(np.float32)
    ramps = np.stack([y, x, x], axis=-1) + np.arange(400, dtype=np.float32)[:, None, None, None] % 2
    warped = augmented(ramps, **settings)[0].reshape(ramps.shape)
    return (warped - ramps)[:, 10:31, 10:31, :2]


@pytest.mark.slow
def test_each_warp_has_the_size_that_its_setting_says():
    shifts = displacements(shift=2)
    assert np.ptp(shifts, axis=(1, 2)).max() < 1e-4
    assert [shifts.min(), shifts.max()] == pytest.approx([-2, 2], abs=0.05)
    angles = np.degrees(np.arcsin(displacements(rotate=12)[:, 10, 20, 0] / 10))
    assert [angles.min(), angles.max()] == pytest.approx([-12, 12], abs=0.3)
    assert abs(displacements(scale=0.15)).max() == pytest.approx(1.5, abs=0.05)
    assert abs(displacements(shear=0.2)).max() == pytest.approx(2, abs=0.05)
    field = displacements(elastic=1.5)
    assert field.std() == pytest.approx(1.5, rel=0.05)
    assert np.diff(field, axis=1).std() < 0.3


def test_about_half_of_the_images_are_mirrored():
    found = augmented(IMAGES, "pixels", flip=True)[0].reshape(IMAGES.shape) * 255
    same, mirrored = (
        np.isclose(found, i, atol=1e-3).all((1, 2)) for i in (IMAGES, IMAGES[..., ::-1])
    )
    assert (same ^ mirrored).all()
    assert 20 < mirrored.sum() < 44


@pytest.mark.slow
def test_a_warp_is_the_same_whatever_the_scaling():
    warp = {"shift": 1, "rotate": 20, "elastic": 1}
    as_bytes = augmented(IMAGES, "pixels", **warp)[0] * 255
    scaled, encoder = augmented(IMAGES, "standard", **warp)
    np.testing.assert_allclose(scaled, encoder._scaled(as_bytes.astype(float)), atol=1e-3)


def test_noise_has_its_standard_deviation():
    noise = augmented(IMAGES, "pixels", noise=0.3)[0] - IMAGES.reshape(64, -1) / 255
    assert [noise.mean(), noise.std()] == pytest.approx([0, 0.3], abs=0.01)


@pytest.mark.slow
def test_mixup_mixes_the_targets_too():
    """A linear target is still linear after mixup, so it is learnt exactly."""
    x = np.random.default_rng(0).normal(size=(400, 2))
    data = arrays(x=x, y=x @ [1.5, -2])
    linear = "model.hidden=[]", "optimizer.learning_rate=0.03", "trainer.epochs=30"
    mixed = train(data, *linear, "dataset.augment={mixup:1}")
    assert mixed.result["test"]["rmse"] < 0.01
    assert mixed.history[0] != train(data, *linear).history[0]
    train(*churn(), *SMALL, "dataset.augment={mixup:0.2,noise:0.1}")


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("{rotate:5}", "is for images"),
        ("{rotat:5}", 'Did you mean "rotate"'),
        ("{noise:-1}", "at least 0"),
        ("{flip:2}", "true or false"),
    ],
)
def test_mistakes_are_refused(typed, expected):
    assert expected in refused("train", *RANDOM, f"dataset.augment={typed}")
