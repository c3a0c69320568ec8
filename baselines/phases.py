"""What CAE and the DBM give their read-out: the phases of the pixels."""

from torch import Tensor

from ocl_orthorf.equations import length

# Below this magnitude a phase means little, so its point moves towards the origin.
_FAINT = 0.1


def phase_points(values: Tensor) -> Tensor:
    """Complex pixels, as real and imaginary parts [2, B, H, W, C], to points [B, 2, H, W].

    Channels are averaged, so that colour alone does not tell the pixels apart.
    """
    magnitudes = length(values)
    weights = (magnitudes / _FAINT).clamp(max=1).sum(-1).clamp(min=1)
    return ((values / magnitudes.clamp(min=_FAINT)).sum(-1) / weights).transpose(0, 1)
