"""Tries a model on a few made-up images, and says in plain words what it gets wrong."""

import io
import random
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ocl_orthorf.conformance.outputs import segmentation_faults, training_faults
from ocl_orthorf.errors import UserError
from ocl_orthorf.interface import ObjectCentricModel, Segmentation

_LATE_STEP = 10**6
_HOST_READS = {"item", "tolist", "numpy", "cpu", "nonzero", "unique", "masked_select"}
_HOST_READS |= {"__bool__", "__int__", "__float__", "__index__"}


class Finding(NamedTuple):
    """A fault gives wrong numbers or stops a run. With anything else, the model still runs."""

    message: str
    is_fault: bool = True


@dataclass
class _Trial:
    build: Callable[[], ObjectCentricModel]
    model: ObjectCentricModel
    images: Tensor

    def training_pass(self, images: Tensor, step: int = 0) -> Tensor:
        """The summed loss, after its backward pass."""
        self.model.train().zero_grad()
        self.model.set_progress(torch.tensor(step))
        loss = sum(self.model(images.clone()).losses.values(), torch.zeros(()))
        if loss.requires_grad:
            loss.backward()
        return loss


def check_model(build: Callable[[], ObjectCentricModel]) -> list[Finding]:
    """All findings on the model that `build` makes, on the CPU. An empty list means it conforms."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        try:
            model = build()
        except UserError:
            raise
        except Exception as error:
            return [_failure("The constructor", error)]
        if not isinstance(model, ObjectCentricModel):
            return [Finding(f"{type(model).__name__} must subclass ObjectCentricModel.")]
        if not hasattr(model, "image_shape"):
            return [
                Finding("The constructor must call super().__init__(image_shape, num_objects).")
            ]
        trial = _Trial(build, model, _scenes(model.image_shape))
        # The later checks would only trip over the same faults.
        findings = _run(trial, _training_output, _segmentation_output)
        return findings or _run(
            trial,
            _gradients,
            _reduced_precision,
            _capturing,
            _repeatability,
            _saving,
            _other_device,
        )


def _run(trial: _Trial, *checks: Callable[[_Trial], Iterator[Finding]]) -> list[Finding]:
    """A check's docstring opens the sentence that reports a crash in it."""
    findings: list[Finding] = []
    for check in checks:
        try:
            findings.extend(check(trial))
        except Exception as error:
            findings.append(_failure(str(check.__doc__), error))
    return findings


def _failure(action: str, error: Exception) -> Finding:
    place = _authors_line(traceback.extract_tb(error.__traceback__))
    cause = str(error).partition("\n")[0]
    return Finding(f"{action} fails{place} with {type(error).__name__}: {cause}")


def _authors_line(stack: traceback.StackSummary) -> str:
    """The innermost place that is in neither torch nor this check."""
    for frame in reversed(stack):
        path = Path(frame.filename)
        if path != Path(__file__) and not path.is_relative_to(Path(torch.__file__).parent):
            return f" at {path.name}:{frame.lineno}"
    return ""


def _scenes(image_shape: tuple[int, int, int]) -> Tensor:
    """Four images of two rectangles, each with a brightness of its own."""
    channels, height, width = image_shape
    images = 0.05 * torch.rand(4, channels, height, width)
    for index, image in enumerate(images):
        for _ in range(2):
            top, left = (int(torch.randint(size // 2 + 1, ())) for size in (height, width))
            colour = (0.5 + 0.5 * torch.rand(channels, 1, 1)) * (1 - index / 5)
            image[:, top : top + height // 3 + 1, left : left + width // 3 + 1] = colour
    return images


def _training_output(trial: _Trial) -> Iterator[Finding]:
    """The training pass, tried on 4 images and on 3,"""
    trial.model.prepare(trial.images.clone().numpy())
    trial.model.train().set_progress(torch.tensor(0))
    faults: list[str] = []
    for images in (trial.images, trial.images[:3]):
        given = images.clone()
        faults = faults or list(training_faults(trial.model(given), images))
        if not torch.equal(given, images):
            faults.append("forward changes its input in place. Work on a copy.")
    yield from map(Finding, dict.fromkeys(faults))


def _segmentation_output(trial: _Trial) -> Iterator[Finding]:
    """find_objects, tried on 4 images and on 1,"""
    faults: list[str] = []
    for images in (trial.images, trial.images[:1]):
        given = images.clone()
        faults = faults or list(segmentation_faults(trial.model.segment(given), images))
        if not torch.equal(given, images):
            faults.append("find_objects changes its input in place. Work on a copy.")
    yield from map(Finding, dict.fromkeys(faults))


def _gradients(trial: _Trial) -> Iterator[Finding]:
    """The backward pass"""
    named = dict(trial.model.named_parameters())
    if unknown := sorted(trial.model.no_weight_decay() - set(named)):
        yield Finding(f"no_weight_decay names {_some(unknown)}, and there is no such parameter.")
    trained = {name: each for name, each in named.items() if each.requires_grad}
    if not trained:
        return
    reached = set()
    for kind, images, step in [
        ("ordinary", trial.images, 0),
        ("ordinary", trial.images, _LATE_STEP),
        ("all-black", torch.zeros_like(trial.images), _LATE_STEP),
    ]:
        if not trial.training_pass(images, step).requires_grad:
            yield Finding("No loss depends on the parameters, so nothing would be learned.")
            return
        gradients = {name: each.grad for name, each in trained.items() if each.grad is not None}
        reached |= set(gradients)
        if broken := [name for name, each in gradients.items() if not each.isfinite().all()]:
            yield Finding(
                f"On {kind} images, the gradient of {_some(broken)} is not finite. "
                "Look for a root, a logarithm or a division at zero."
            )
            return
    if dead := sorted(set(trained) - reached):
        yield Finding(f"No gradient reaches {_some(dead)}, which will never learn.", is_fault=False)


def _reduced_precision(trial: _Trial) -> Iterator[Finding]:
    """The training pass in bfloat16, the default where the hardware has it,"""
    with torch.autocast("cpu", torch.bfloat16):
        losses = trial.model.train()(trial.images.clone()).losses
    if not all(loss.isfinite() for loss in losses.values()):
        yield Finding("In bfloat16 a loss is not finite. Compute it from .float() values.")


class _HostReads(TorchFunctionMode):
    """Records where a tensor's value steers Python, or decides a shape."""

    def __init__(self) -> None:
        self.places: list[str] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        masked = name == "__getitem__" and getattr(args[1], "dtype", None) == torch.bool
        if name in _HOST_READS or masked:
            self.places.append(_authors_line(traceback.extract_stack()))
        return func(*args, **(kwargs or {}))


def _capturing(trial: _Trial) -> Iterator[Finding]:
    """A training pass after set_progress"""
    model = trial.model.train()
    buffers, generators = dict(model.named_buffers()), _other_generators()
    with _HostReads() as reads:
        model.set_progress(torch.tensor(_LATE_STEP))
        replaced = [name for name, each in model.named_buffers() if each is not buffers.get(name)]
        model(trial.images.clone())
    if reads.places:
        yield Finding(
            f"Training reads a tensor's value on the host{reads.places[0]}. The model runs, "
            "but its step cannot be captured as a CUDA graph, which is slower.",
            is_fault=False,
        )
    if replaced:
        yield Finding(
            f"set_progress replaces the buffer {_some(replaced)}, which a captured step "
            "would not see. Update it in place, with copy_."
        )
    if generators != _other_generators():
        yield Finding(
            "Training draws from Python's or NumPy's random numbers, which a captured step "
            "would freeze and a resumed run would not restore. Draw from torch's."
        )


def _other_generators() -> str:
    return repr((random.getstate(), np.random.get_state()))


def _repeatability(trial: _Trial) -> Iterator[Finding]:
    """Segmenting the same images again"""
    model, images = trial.model, trial.images
    first = model.segment(images.clone())
    if not _alike(first, model.segment(images.clone())):
        yield Finding(
            "find_objects gives another result on each call, so scores cannot be reproduced. "
            "Draw any noise once, in the constructor, and keep it in a buffer."
        )
    elif not _alike(first, model.segment(images[-1:].clone())):
        yield Finding(
            "An image's result depends on the rest of its batch, so scores would depend on the "
            "batch size. Look for a mean, a maximum or a clustering over the whole batch."
        )


def _saving(trial: _Trial) -> Iterator[Finding]:
    """Saving the state_dict as plain tensors and loading it into a new model"""
    model, images = trial.model, trial.images
    trial.training_pass(images, _LATE_STEP)
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    file.seek(0)
    loaded = trial.build()
    loaded.load_state_dict(torch.load(file, weights_only=True))
    segmentations = []
    for each in (model, loaded):
        torch.manual_seed(0)  # Noise is another check's finding.
        segmentations.append(each.segment(images.clone()))
    if not _alike(*segmentations):
        yield Finding(
            "Saved and loaded, the model gives another result: some state is not in its "
            "state_dict. Keep tensors and schedules in buffers, and layers in an nn.ModuleList."
        )


def _other_device(trial: _Trial) -> Iterator[Finding]:
    """Moving the model to another device"""
    # Tensors without data stand in for a GPU. They cannot do all that one can.
    moved = trial.build()
    moved.prepare(trial.images.clone().numpy())
    moved = moved.to("meta").train()
    try:
        moved(trial.images.to("meta"))
    except Exception as error:
        if "cpu" in str(error) and "device" in str(error):
            place = _authors_line(traceback.extract_tb(error.__traceback__))
            yield Finding(
                f"A tensor{place} stays on the CPU, so the model would fail on a GPU. "
                "Make it with device=images.device, or register it as a buffer."
            )


def _alike(one: Segmentation, other: Segmentation) -> bool:
    """Compares the last image. Rounding may tip a few pixels of an untrained model."""
    if (one.labels[-1] != other.labels[-1]).float().mean() > 0.02:
        return False
    pairs = [(one.reconstruction, other.reconstruction), (one.objects, other.objects)]
    return all(
        torch.allclose(first[-1], second[-1], rtol=1e-2, atol=1e-3)
        for first, second in pairs
        if first is not None and second is not None and first.shape[1:] == second.shape[1:]
    )


def _some(names: list[str]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return ", ".join(names[:3]) + more
