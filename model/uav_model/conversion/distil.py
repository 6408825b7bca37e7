"""Tunes a network to give another's outputs. It needs images, and no labels."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from tqdm import trange

from uav_model.checkpoint import Checkpoint
from uav_model.data.sample import Sample
from uav_model.networks.blocks import HeadOutput
from uav_model.training.bank import load_bank
from uav_model.training.crops import CropSource, collate
from uav_model.training.hardware import Worker
from uav_model.training.optimizer import Optimizer
from uav_model.training.recipe import Recipe

RECIPE = Recipe(optimizer="adam", schedule="cosine", rate=0.0005, weight_decay=0, batch=8)
BOX_WEIGHT = 4.0


def imitation_loss(student: Sequence[HeadOutput], teacher: Sequence[HeadOutput]) -> Tensor:
    """Objectness is taught everywhere; boxes and classes as far as the teacher sees an object."""
    losses, masses = [], []
    for ours, theirs in zip(student, teacher, strict=True):
        batch, anchors, height, width = theirs.objectness.shape
        (box, objectness, classes), (their_box, presence, their_classes) = (
            [part.float().view(batch, anchors, -1, height, width) for part in head]
            for head in (ours, theirs)
        )
        presence = presence.sigmoid()
        losses += [
            cross_entropy(objectness, presence, reduction="sum"),
            cross_entropy(classes, their_classes.sigmoid(), presence, reduction="sum"),
            BOX_WEIGHT * (presence * (box.sigmoid() - their_box.sigmoid()).abs()).sum(),
        ]
        masses.append(presence.sum())
    return torch.stack(losses).sum() / torch.stack(masses).sum().clamp(min=1)


def distil(
    student: Checkpoint,
    teacher: Checkpoint,
    samples: Sequence[Sample],
    steps: int,
    worker: Worker,
    recipe: Recipe = RECIPE,
) -> Checkpoint:
    size, device = student.input_size, worker.device
    rng = np.random.default_rng(recipe.seed)
    # A short run looks at few images, so only as many are decoded as it draws crops.
    samples = [samples[index] for index in rng.permutation(len(samples))[: steps * recipe.batch]]
    bank = load_bank(samples, size, Path(tempfile.gettempdir()), device)
    source = CropSource(samples, bank, size, device)
    # Both stay in evaluation mode: a small batch's statistics would only add noise to the copy.
    pupil, model = (
        one.network().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for one in (student, teacher)
    )
    optimizer = Optimizer(pupil, recipe)
    for step in trange(steps, desc="tuning", unit="step", leave=False, disable=None):
        batch, _ = collate([source.draw(rng, recipe.batch, recipe.crop)], rng)
        with worker.autocast():
            with torch.no_grad():
                wanted = model(batch)
            outputs = pupil(batch)
        imitation_loss(outputs, wanted).backward()
        optimizer.step(recipe.rate_factor(step, step / steps))
    weights = {name: tensor.cpu().contiguous() for name, tensor in pupil.state_dict().items()}
    return replace(student, weights=weights)
