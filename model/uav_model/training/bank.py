"""The training images, decoded once, in one block of memory from which windows are cut."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from uav_board.preprocess import PAD_PIXEL
from uav_model.data.resolution import read_resized, training_size
from uav_model.data.sample import Sample


class Windows(NamedTuple):
    """Parts of stored images, one a row. A crop's point p lies at `axes @ p + origin`."""

    image: np.ndarray
    axes: np.ndarray  # (windows, 2, 2)
    origin: np.ndarray  # (windows, 2): x and y, from the image's corner

    def between_pixel_centres(self) -> np.ndarray:
        """The same maps as (windows, 2, 3) matrices, from a pixel's index to an index."""
        return np.dstack([self.axes, self.origin + self.axes.sum(2) / 2 - 0.5])


class Bank:
    def __init__(self, pixels: Tensor, sizes: np.ndarray) -> None:
        """`pixels` is (pixels, 3) uint8: image after image, of these widths and heights."""
        self.pixels, self.sizes = pixels, sizes
        self.starts = sizes.prod(1).cumsum() - sizes.prod(1)

    def cut(self, windows: Windows, side: int) -> Tensor:
        """Each window, sampled bilinearly and padded: (windows, side, side, 3), from 0 to 255."""
        return (self.gather if self.pixels.is_cuda else self.warp_each)(windows, side)

    def warp_each(self, windows: Windows, side: int) -> Tensor:
        """The CPU's way, as it warps uint8 far faster than it gathers."""
        crops = np.empty((len(windows.image), side, side, 3), np.uint8)
        maps = windows.between_pixel_centres()
        for crop, image, matrix in zip(crops, windows.image, maps, strict=True):
            (width, height), start = self.sizes[image], self.starts[image]
            stored = self.pixels[start : start + width * height].view(height, width, 3).numpy()
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            cv2.warpAffine(stored, matrix, (side, side), crop, flags, borderValue=(PAD_PIXEL,) * 3)
        return torch.from_numpy(crops).float()

    def gather(self, windows: Windows, side: int) -> Tensor:
        """A GPU's way: the number of kernels launched does not grow with the batch."""
        maps, sizes, starts = (
            torch.from_numpy(part).to(self.pixels.device)[..., None, None]
            for part in (
                windows.between_pixel_centres().astype("f4"),
                self.sizes[windows.image],
                self.starts[windows.image],
            )
        )
        along = torch.arange(side, device=self.pixels.device)
        places = maps[:, :, 0] * along + maps[:, :, 1] * along[:, None] + maps[:, :, 2]
        taps = torch.stack([places.floor(), places.ceil()]).long()  # (2, windows, x and y, ...)
        within = taps.clamp(min=0).minimum(sizes - 1)
        outside = within != taps
        offsets = within[:, None, :, 0] + within[:, :, 1] * sizes[:, 0] + starts
        padding = outside[:, None, :, 0] | outside[:, :, 1]
        left, right = self.pixels[offsets].masked_fill(padding[..., None], PAD_PIXEL).float()
        shares = places[..., None] % 1
        upper, lower = left.lerp(right, shares[:, 0])
        return upper.lerp(lower, shares[:, 1])


def load_bank(
    samples: Sequence[Sample], input_size: tuple[int, int], scratch: Path, device: torch.device
) -> Bank:
    """The images at their training size.

    The block is a nameless file in `scratch`, so a set larger than memory is paged from disk. It
    moves to the GPU if it fits in half of the free memory there.
    """
    sizes = [training_size(sample.size, input_size) for sample in samples]
    with tempfile.TemporaryFile(dir=scratch) as file, ThreadPoolExecutor() as pool:
        bar = tqdm(desc="decoding", total=len(samples), unit="image", leave=False, disable=None)
        for start in range(0, len(samples), 32):  # A few at a time, so that none wait in memory.
            part = slice(start, start + 32)
            for image in pool.map(read_resized, samples[part], sizes[part]):
                file.write(image.data)
                bar.update()
        bar.close()
        file.flush()
        block = torch.from_numpy(np.memmap(file, np.uint8, "r+"))
    if device.type == "cuda" and len(block) < torch.cuda.mem_get_info(device)[0] / 2:
        block = block.to(device)
    return Bank(block.view(-1, 3), np.array(sizes))
