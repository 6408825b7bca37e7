import cv2
import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.samples import sample
from uav_model.training.bank import Bank, Windows
from uav_model.training.crops import CropSource, collate

ONE_BOX = sample([(100, 60, 140, 120)], size=(400, 240))


def source_of(*samples, stored_scale=1):
    """Black images, at the size that they are kept, with white oval objects and ignored regions."""
    sizes = (np.array([labels.size for labels in samples]) * stored_scale).round().astype(int)
    images = [np.zeros((height, width, 3), np.uint8) for width, height in sizes]
    for labels, image in zip(samples, images, strict=True):
        for near, far in labels.boxes.reshape(-1, 2, 2) * stored_scale:
            cv2.ellipse(image, ((near + far - 1) / 2, far - near - 1, 0), (255, 255, 255), -1)
        for left, top, right, bottom in (labels.ignored * stored_scale).astype(int):
            image[top:bottom, left:right] = 255
    bank = Bank(torch.cat([torch.from_numpy(image).flatten(0, 1) for image in images]), sizes)
    return CropSource(samples, bank, (200, 120), torch.device("cpu"))


@given(st.integers(0, 10_000), st.sampled_from([64, 192]), st.sampled_from([1, 0.5]))
def test_a_box_stays_on_its_object(seed, side, stored_scale):
    other = sample([(20, 200, 80, 250)], [1], size=(300, 320))
    source = source_of(ONE_BOX, other, stored_scale=stored_scale)
    crops = source.draw(np.random.default_rng(seed), 4, side)
    assert crops.pixels.shape == (4, side, side, 3)
    for crop, (pixels, labelled) in enumerate(zip(crops.pixels, crops.labelled, strict=True)):
        rows, columns = np.nonzero(pixels[..., 0].numpy() > 130)
        if crop in crops.crop:
            (box,) = crops.boxes[crops.crop == crop]
            white = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
            slack = (white - box) * [1, 1, -1, -1]
            cut_off = box.min() == 0 or box.max() == side  # The oval's widest part may be outside.
            assert slack.min() > -1.5 and slack.max() < (8 if cut_off else 2)
        elif len(rows) and min(np.ptp(rows), np.ptp(columns)) > 4:  # A sliver is not background.
            assert not labelled[int(rows.mean()) // 4, int(columns.mean()) // 4]


def test_an_ignored_region_is_masked_and_is_no_box():
    source = source_of(sample([], ignored=[(100, 60, 220, 180)], size=(400, 240)))
    crops = source.draw(np.random.default_rng(0), 32, 64)
    white = (crops.pixels[:, 2::4, 2::4, 0] > 130).numpy()
    assert not len(crops.boxes) and white.mean() > 0.1
    assert crops.labelled[white].mean() < 0.01 and crops.labelled[~white].mean() > 0.85


def test_a_blended_crop_has_the_objects_of_both_places():
    crops = source_of(ONE_BOX).draw(np.random.default_rng(0), 8, 384, blend=1)
    assert np.bincount(crops.crop).tolist() == [2] * 8
    centres = ((crops.boxes[:, :2] + crops.boxes[:, 2:]) / 2).astype(int)
    assert crops.pixels[crops.crop, centres[:, 1], centres[:, 0]].min() >= 127.5
    assert (crops.pixels == 127.5).any()  # White on black


@given(st.integers(0, 10_000))
def test_a_gpus_way_of_cutting_gives_the_cpus_pixels(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 60, (3, 2))
    bank = Bank(torch.from_numpy(rng.integers(0, 256, (sizes.prod(1).sum(), 3), np.uint8)), sizes)
    # In 32nds of a pixel, to which OpenCV 4 rounds.
    axes, origin = rng.integers(-24, 25, (5, 2, 2)) / 16, rng.integers(0, 640, (5, 2)) / 32
    windows = Windows(rng.integers(0, 3, 5), axes, origin)
    assert (bank.gather(windows, 32) - bank.warp_each(windows, 32)).abs().max() < 0.6


def test_rare_classes_are_drawn_more_often_than_they_occur():
    common = [(x, 10, x + 8, 18) for x in range(0, 128, 8)]
    source = source_of(sample([*common, (380, 220, 390, 230)], [0] * 16 + [1], size=(400, 240)))
    share = source.draw(np.random.default_rng(0), 300, 32).classes.sum() / 300
    assert 0.12 < share < 0.26  # 0.9 x 1 / (1 + 16 / 4), against 1 in 17


def test_a_batch_is_in_the_boards_range():
    source, rng = source_of(ONE_BOX), np.random.default_rng(0)
    images, targets = collate([source.draw(rng, count, 64) for count in (13, 3)], rng)
    assert (len(images), images.min(), images.max()) == (16, -1, 127 / 128)
    for image, (x, y, *_) in zip(targets.image, targets.boxes.long(), strict=True):
        assert images[image, :, y, x].min() > 0
