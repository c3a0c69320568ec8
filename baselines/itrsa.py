"""ItrSA (Miyato et al. 2025): AKOrN's control, a transformer block that repeats its attention."""

import torch
from torch import Tensor, nn

from baselines.attention import SelfAttention, position_angles
from baselines.contrastive import ContrastiveModel
from ocl_orthorf.errors import check_at_least


class IteratedAttention(nn.Module):
    """One pre-norm attention layer applied many times, then an MLP. From and to [B, P, width]."""

    def __init__(self, grid: tuple[int, int], width: int, heads: int, iterations: int) -> None:
        super().__init__()
        check_at_least(1, iterations=iterations)
        self.iterations = iterations
        self.attention = nn.Sequential(nn.LayerNorm(width), SelfAttention(width, heads))
        angles = position_angles(grid, width // 2)
        self.position = nn.Parameter(torch.cat([angles.sin(), angles.cos()], 1))
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, patches: Tensor) -> Tensor:
        patches = patches + self.position
        for _ in range(self.iterations):
            patches = patches + self.attention(patches)
        return self.norm(patches + self.mlp(patches))


class ItrSA(ContrastiveModel):
    """Iterated self-attention, trained and read out as AKOrN is."""

    version = 1

    def __init__(
        self,
        image_shape: tuple[int, int, int],
        num_objects: int,
        width: int = 128,
        patch_size: int = 4,
        heads: int = 8,
        iterations: int = 8,
        temperature: float = 0.1,
        average_decay: float = 0.998,
        tiles: int = 1,
    ) -> None:
        super().__init__(
            image_shape,
            num_objects,
            lambda grid: IteratedAttention(grid, width, heads, iterations),
            width,
            patch_size,
            temperature,
            average_decay,
            tiles,
        )
