"""Compare training recipes and networks by short runs from scratch, on equal budgets.

Usage: python benchmarks/recipes.py DATA OUT [--steps N] [CANDIDATE ...]

Each is scored on clips held out of the training split, and on their mirror images. A killed
comparison resumes.
"""

import argparse
import math
from dataclasses import replace
from pathlib import Path

import torch

from uav_board.drawing import encode_jpeg
from uav_board.images import read_image
from uav_model.checkpoint import untrained
from uav_model.data.sample import Sample
from uav_model.data.split import load_split
from uav_model.float_detections import detect_with
from uav_model.networks.edge import EdgeConfig
from uav_model.networks.variants import DEFAULT_VARIANT, VARIANTS
from uav_model.scoring.scores import score
from uav_model.training.hardware import choose_device, start_worker
from uav_model.training.loop import Trainer
from uav_model.training.recipe import Budget, Recipe
from uav_model.training.start import with_fitted_anchors

BASE = Recipe()
NETWORK, SIZE = EdgeConfig(), VARIANTS[DEFAULT_VARIANT].input_size
CANDIDATES = {
    "default": (BASE, NETWORK, SIZE),
    "seed-1": (replace(BASE, seed=1), NETWORK, SIZE),
    "crop-160": (replace(BASE, crop=160, batch=41), NETWORK, SIZE),
    "rate-0.02": (replace(BASE, rate=0.02), NETWORK, SIZE),
    "wide": (BASE, EdgeConfig((40, 100, 160, 220), neck=(40, 80, 100)), (768, 448)),
    "narrow": (BASE, EdgeConfig((20, 60, 80, 120), neck=(20, 40, 60)), (1280, 704)),
    "deep": (BASE, EdgeConfig((30, 60, 100, 120), (3, 6, 8, 4), (30, 50, 60)), SIZE),
}


def mirrored(sample: Sample, folder: Path) -> Sample:
    path = folder / f"{sample.path.stem}.jpg"
    path.write_bytes(encode_jpeg(read_image(sample.path)[:, ::-1], 97))
    boxes, ignored = sample.boxes.copy(), sample.ignored.copy()
    for part in (boxes, ignored):
        part[:, [0, 2]] = sample.size[0] - part[:, [2, 0]]
    return replace(sample, path=path, boxes=boxes, ignored=ignored)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="*", default=list(CANDIDATES))
    parser.add_argument("--steps", type=int, default=500, help="of the default candidate")
    args = parser.parse_intermixed_args()
    split, held_out = load_split(args.data).hold_out(BASE.held_out_share)
    (args.out / "mirrored").mkdir(parents=True, exist_ok=True)
    mirrors = tuple(mirrored(sample, args.out / "mirrored") for sample in held_out.samples)
    held_out = replace(held_out, samples=held_out.samples + mirrors)
    # Networks of equal latency cost about the same to train for each frame's worth of pixels.
    frames = args.steps * BASE.batch * BASE.crop**2 / math.prod(SIZE)
    with start_worker(choose_device(None)) as worker:
        for name in args.names:
            recipe, config, size = CANDIDATES[name]
            steps = round(frames * math.prod(size) / recipe.batch / recipe.crop**2)
            start = untrained(DEFAULT_VARIANT, split.classes)
            torch.manual_seed(recipe.seed)
            weights = config.build(len(split.classes)).state_dict()
            start = replace(start, config=config, weights=weights, input_size=size)
            start = with_fitted_anchors(start, split)
            trainer = Trainer(start, split, recipe, args.out / name, worker)
            results = detect_with(trainer.run(Budget(steps=steps)), held_out, worker.device)
            map50, minutes = score(held_out, results).map50, trainer.state.cpu_seconds / 60
            print(
                f"{name:12} {steps:5} steps {minutes:4.1f} CPU min {map50:5.1f} mAP50", flush=True
            )


if __name__ == "__main__":
    main()
