"""One-to-one matching of true objects to predicted masks, for a whole batch at once."""

from functools import cache
from itertools import permutations
from math import perm

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

# Up to here, trying every assignment in one matrix product beats a solver called per image.
_MOST_ASSIGNMENTS = 1700


def best_matching(gain: Tensor) -> Tensor:
    """For gains [B, R, C] ≥ 0, the column of each row [B, R] that maximises the total.

    With more rows than columns, the rows left over get indices from C up.
    """
    rows = gain.shape[1]
    gain = pad(gain, (0, max(0, rows - gain.shape[2])))
    if perm(gain.shape[2], rows) <= _MOST_ASSIGNMENTS:
        assignments, cells = _all_assignments(rows, gain.shape[2], gain.device)
        return assignments[(gain.flatten(1).double() @ cells).argmax(1)]
    from scipy.optimize import linear_sum_assignment

    columns = [
        linear_sum_assignment(each, maximize=True)[1].tolist() for each in gain.cpu().numpy()
    ]
    return torch.tensor(columns, device=gain.device)


def matched(values: Tensor, columns: Tensor) -> Tensor:
    """Each row's entry of values [B, R, C] at its column [B, R], or 0 for a row left over."""
    padded = pad(values, (0, max(0, values.shape[1] - values.shape[2])))
    return padded.gather(2, columns[..., None])[..., 0]


@cache
def _all_assignments(rows: int, columns: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Every assignment as columns [A, rows], and as the cells that it takes [rows·columns, A]."""
    assignments = torch.tensor(list(permutations(range(columns), rows)), device=device)
    return assignments, one_hot(assignments, columns).flatten(1).T.double()
