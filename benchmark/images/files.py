"""Finding a user's image files, and the limits on them."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image, UnidentifiedImageError

from ocl_orthorf.errors import UserError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".pgm", ".ppm")
MAX_PIXELS = 8192 * 8192
# Of the files that `benchmark.predict` writes.
OUTPUT_NAME = re.compile(r"(.+)\.(labels|overlay|amodal-\d+)\.png", re.DOTALL | re.IGNORECASE)
COCO_FILE = "predictions.json"
_RUN_FIGURES = ("masks.png", "shifts.png", "phase_space.png")

# `check_size` refuses, in one line, every image that Pillow would warn of.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Decoders fail on a damaged file in many ways. Each becomes one line that names the file."""
    try:
        yield
    except UserError:
        raise
    except UnidentifiedImageError as error:
        raise UserError(f"Cannot read {path}: it is damaged, or not a supported image") from error
    except KeyError as error:
        raise UserError(f"Cannot read {path}: it has no {error}") from error
    except Exception as error:
        raise UserError(f"Cannot read {path}: {str(error) or type(error).__name__}") from error


def check_size(source: Path | str, height: int, width: int) -> None:
    if not 0 < height * width <= MAX_PIXELS:
        raise UserError(f"{source} is {width}×{height}; the limit is 1 to {MAX_PIXELS:,} pixels")


def find_images(path: Path | str) -> list[Path]:
    """The file itself, or the sorted images below a folder. Hidden ones and figures aside."""
    path = Path(path).expanduser()
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise UserError(f"There is no file or folder {path}")
    found = sorted(_walk(path, ancestors=()))
    if not found:
        raise UserError(f"Found no images ({', '.join(IMAGE_SUFFIXES)}) in {path}")
    return found


def _walk(folder: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
    if (real := folder.resolve()) in ancestors:
        return  # A link back up the tree.
    with reading(folder), os.scandir(folder) as entries:
        visible = [entry for entry in entries if not entry.name.startswith(".")]
    if any(entry.name == "examples.npz" for entry in visible):
        visible = [entry for entry in visible if entry.name not in _RUN_FIGURES]
    for entry in visible:
        if entry.is_dir():
            yield from _walk(Path(entry), (*ancestors, real))
        elif entry.name.lower().endswith(IMAGE_SUFFIXES):
            yield Path(entry)
