"""The options of a run, with their types and defaults. `--help` is made from these classes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from ocl_orthorf.formats import Levelling
from ocl_orthorf.options import Options, Section

Config = dict[str, Any]
Auto = Literal["auto"]
Scenes = Literal["kinds", "ground", "layers", "other"]


class _Documented(Options):
    model_config = ConfigDict(use_attribute_docstrings=True)


class TrainSettings(_Documented):
    steps: NonNegativeInt = 10000
    """a shorter run than the recipe's gets shorter warm-ups"""
    batch_size: PositiveInt = 16
    optimiser: Literal["adamw", "muon"] = "adamw"
    """or muon: Muon for wide weight matrices, and AdamW for the rest"""
    learning_rate: NonNegativeFloat = 1e-3
    """the peak rate"""
    warmup_steps: NonNegativeInt = 500
    schedule: Literal["cosine", "constant", "exponential"] = "cosine"
    """after the warm-up: cosine, constant or exponential"""
    halving_steps: PositiveInt = 100000
    """of the exponential schedule"""
    weight_decay: NonNegativeFloat = 0.0
    clip_norm: NonNegativeFloat | None = None
    """of the whole gradient"""
    levelling: Levelling = "none"
    """or ground, range: each image's ground and exposure are removed"""
    restarts: NonNegativeInt = 0
    """how often a run whose masks are lost may start again"""
    judged_at: tuple[PositiveInt, ...] = ()
    """the steps at which it may"""
    leniency: Annotated[float, Field(ge=1, allow_inf_nan=False)] = 1.0
    """multiplies the diagnosis's limits there, for a run that is judged young"""
    precision: Literal["auto", "bf16", "float32"] = "auto"
    """bf16 where the hardware has it; or bf16, float32"""
    compile: bool | Auto = "auto"
    """where it saves more than it costs; or true, false"""
    cuda_graph: bool = True


class LogSettings(_Documented):
    every: PositiveInt = 100
    """steps between reads of the loss"""
    validate_every: NonNegativeInt | Auto = "auto"
    """steps; auto spends about 2% of the time on it, and 0 none"""
    validation_images: PositiveInt = 256
    checkpoint_seconds: NonNegativeFloat = 60


class SweepSettings(_Documented):
    at_once: PositiveInt | Auto = "auto"
    """runs that share the device; auto is 8 on a GPU and 1 on a CPU"""


class WandbSettings(_Documented):
    mode: Literal["disabled", "offline", "online"] = "disabled"
    """or offline, online"""
    project: str = "ocl-orthorf"
    entity: str | None = None


class Changes(Options):
    """unset: dotted keys that go back to their default."""

    model: Section = Field(default_factory=dict)
    train: Section = Field(default_factory=dict)
    unset: list[str] = Field(default_factory=list)


class RunConfig(_Documented):
    """Constructors check `model`, `dataset` and `backbone`. Users may add keys of their own.

    changed: the model and train options that the user set, and any `scenes=…`, for a row's label.
    by_scenes: `model` and `train` are for `scenes=kinds`. This is what differs for the others.
    """

    model_config = ConfigDict(extra="allow")

    model: Section
    dataset: Section
    backbone: Section | None = None
    recipe: str
    changed: list[str] = Field(default_factory=list)
    by_scenes: dict[Scenes, Changes] = Field(default_factory=dict)

    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    protocol: Literal["fair", "paper"] = "fair"
    """or paper"""
    split: Literal["test", "val"] = "test"
    """what is scored; val, for tuning"""
    scenes: Literal[Auto, Scenes] = "auto"
    """or kinds, ground, layers, other: picks the recipe for your own data"""
    device: str = "auto"
    """or cpu, cuda, cuda:1"""
    results_dir: Path = Path("results")
    train: TrainSettings = TrainSettings()
    log: LogSettings = LogSettings()
    sweep: SweepSettings = SweepSettings()
    wandb: WandbSettings = WandbSettings()

    @property
    def label(self) -> str:
        """Such as `orthorf-mnist_shape-fast-seed0`."""
        return f"{self.model['name']}-{self.dataset['name']}-{self.recipe}-seed{self.seed}"


def default_config() -> Config:
    """Every option that does not belong to a model, a dataset or a backbone."""
    defaults = RunConfig(model={}, dataset={}, recipe="").as_options()
    return {key: defaults[key] for key in list(defaults)[list(defaults).index("seed") :]}


def described_options(kind: Any = RunConfig, values: Any = None) -> Iterator[tuple[str, Any, str]]:
    """The dotted name, the default and the description of each option in `default_config`."""
    for name, value in (values or default_config()).items():
        field = kind.model_fields[name]
        if isinstance(value, dict):
            for key, *rest in described_options(field.annotation, value):
                yield f"{name}.{key}", rest[0], rest[1]
        else:
            yield name, value, field.description or ""


def flatten(config: Any, prefix: str = "") -> dict[str, Any]:
    """Each value under its dotted key, such as `train.steps`."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, dict) and value:
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat
