"""AKOrN (Miyato et al. 2025): Kuramoto oscillators coupled by attention."""

import torch
from torch import Tensor, nn

from baselines.attention import SelfAttention
from baselines.contrastive import ContrastiveModel
from baselines.noise import fixed_noise
from ocl_orthorf.errors import UserError, check_at_least


def _length(vectors: Tensor) -> Tensor:
    """Over the axis before the last, where `vector_norm` is slow on a CPU."""
    return (vectors.square().sum(-2, keepdim=True) + 1e-12).sqrt()


def kuramoto_step(state: Tensor, drive: Tensor, step_size: float) -> Tensor:
    """Moves unit vectors [..., n, K] along the part of `drive` that is tangent to their sphere."""
    tangent = torch.addcmul(drive, (drive * state).sum(-2, keepdim=True), state, value=-1)
    moved = state.add(tangent, alpha=step_size)
    return moved / _length(moved)


class KuramotoBlock(nn.Module):
    """Oscillators start from noise and settle under a stimulus. From and to [B, P, width]."""

    scoring_noise: Tensor

    def __init__(
        self,
        grid: tuple[int, int],
        width: int,
        components: int,
        heads: int,
        iterations: int,
        step_size: float,
    ) -> None:
        super().__init__()
        check_at_least(2, components=components)
        check_at_least(1, iterations=iterations)
        check_at_least(0, step_size=step_size)
        if width % components:
            raise UserError(f"width ({width}) must be a multiple of components ({components})")
        self.components = components
        self.iterations = iterations
        self.step_size = step_size
        self.coupling = SelfAttention(width, heads, rotary_grid=grid)
        self.read = nn.Linear(width, components * width)
        self.read_bias = nn.Parameter(torch.zeros(width))
        noise = fixed_noise(grid[0] * grid[1], width)
        self.register_buffer("scoring_noise", noise, persistent=False)

    def forward(self, stimulus: Tensor) -> Tensor:
        stimulus = stimulus.to(self.scoring_noise.dtype)
        noise = torch.randn_like(stimulus) if self.training else self.scoring_noise[None]
        state = self._grouped(noise)
        state = state / _length(state)
        for _ in range(self.iterations):
            drive = self.coupling(state.flatten(2)) + stimulus
            state = kuramoto_step(state, self._grouped(drive), self.step_size)
        patterns = self._grouped(self.read(state.flatten(2))).to(state.dtype)
        return _length(patterns)[:, :, 0] + self.read_bias

    def _grouped(self, channels: Tensor) -> Tensor:
        return channels.unflatten(2, (self.components, -1))


class AKOrN(ContrastiveModel):
    """One Kuramoto block, with the patch features as its stimulus."""

    version = 1

    def __init__(
        self,
        image_shape: tuple[int, int, int],
        num_objects: int,
        width: int = 128,
        patch_size: int = 4,
        heads: int = 8,
        iterations: int = 8,
        components: int = 4,
        step_size: float = 0.5,
        temperature: float = 0.1,
        average_decay: float = 0.998,
        tiles: int = 1,
    ) -> None:
        super().__init__(
            image_shape,
            num_objects,
            lambda grid: KuramotoBlock(grid, width, components, heads, iterations, step_size),
            width,
            patch_size,
            temperature,
            average_decay,
            tiles,
        )
