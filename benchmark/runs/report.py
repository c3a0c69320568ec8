"""Results as the terminal shows them."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmark.metric_names import COLUMNS, METRICS, SHIFT_METRICS, SHIFTS
from benchmark.runs.results import Result

MASKS_FILE, SHIFTS_FILE = "masks.png", "shifts.png"
FLAGS = {
    "collapsed": "several objects share a mask. Check the object count, or try another seed.",
    "fragmented": "masks are scattered parts of objects. Try more steps, or another seed.",
    "split_by_position": "masks follow places, not objects. Try another seed, or more images.",
    "warming_up": "it ended before its warm-ups did, so it never trained as its options say.",
    "unfinished": "these are the scores of a checkpoint on the way.",
}


def format_metric(name: str, value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.2e}" if name == "mse" else f"{value:.4f}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Aligned plain text that is never cut or wrapped, so that it can be copied and searched."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in [header, ["-" * width for width in widths], *lines[1:]]:
        print("  ".join(map(str.ljust, line, widths)).rstrip(), flush=True)


def print_result(result: Result, folder: Path | None) -> None:
    """The table of scores, what is wrong with them if anything is, and where the picture is."""
    print(
        f"\n{result.model} on {result.dataset}: {result.test_images} {result.split} images, "
        f"{result.protocol} protocol"
    )
    rows = []
    for name, value in result.metrics.items():
        skipped = result.undefined.get(name, 0)
        note = f" (undefined on {skipped} images)" if skipped and value is not None else ""
        title = COLUMNS[name].title if name in COLUMNS else name
        rows.append([title, name, format_metric(name, value) + note])
    print_table(["Metric", "Key", "Value"], rows)
    print()
    if result.steps and (steady := result.timing.get("ms_per_step")):
        seconds = result.timing["train_seconds"]
        print(f"Trained {result.steps} steps in {seconds:.1f} s, at {steady:.3g} ms a step.")
    if result.restarts:
        given_up = ", ".join(f"at step {each['step']}" for each in result.restarts)
        print(f"That time includes the attempts that were given up: {given_up}.")
    if result.objects_found is not None and not result.flags:
        print("The masks look sound, as far as can be told without labels.")
    for flag in result.flags:
        print(f"Warning: this run is flagged as {flag}: {FLAGS.get(flag, 'see the docs.')}")
    if folder is not None:
        print(f"Masks: {folder / MASKS_FILE}", flush=True)


def print_studies(result: Result, folder: Path | None) -> None:
    if probed := [name for name in result.probe if not name.endswith("_control")]:
        print()
        rows = [
            [f"{name}, {'accuracy' if name == 'class' else 'R²'}"]
            + [format_metric(name, result.probe.get(key)) for key in (name, f"{name}_control")]
            for name in probed
        ]
        print_table(["Probe", "From the model's vector", "From none"], rows)
    if result.shifts:
        print()
        rows = [
            [shift.title, f"{point['strength']:g}"]
            + [format_metric(key, point.get(key)) for key in SHIFT_METRICS]
            for kind, shift in SHIFTS.items()
            for point in result.shifts.get(kind, ())
        ]
        print_table(["Shift", "Strength", *(METRICS[key].title for key in SHIFT_METRICS)], rows)
        if folder is not None:
            print(f"\nShifts: {folder / SHIFTS_FILE}")
