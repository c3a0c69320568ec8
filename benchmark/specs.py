"""What to train, and how to score it. Equal digests mean the same work."""

import inspect
import json
from collections.abc import Callable
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, SkipValidation

from benchmark.configuration.settings import Config, RunConfig, TrainSettings, flatten
from benchmark.datasets import Dataset
from benchmark.datasets.building import build_dataset, dataset_factory
from benchmark.runs.identity import digest, training_options
from benchmark.runs.results import Result
from ocl_orthorf.backbone import Backbone
from ocl_orthorf.building import model_factory
from ocl_orthorf.options import Section, option_defaults, with_defaults
from ocl_orthorf.readout import READOUT_OPTIONS, Readout
from ocl_orthorf.registry import import_class
from ocl_orthorf.versions import model_version

Factory = Callable[..., Any]


class _Spec(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        arbitrary_types_allowed=True,
        protected_namespaces=(),
        ser_json_inf_nan="constants",
    )


class TrainingSpec(_Spec):
    """All that decides a run's weights, with every option spelt out.

    `model` also holds the read-out that the run keeps as its own, and `dataset` where the data
    lay. Neither enters the digest, nor does the recipe's name.
    """

    model: Section
    model_class: Factory
    model_version: str
    dataset: Section
    data: SkipValidation[Dataset]
    backbone: Section | None
    train: TrainSettings
    seed: int
    recipe: str
    changed: list[str]

    @classmethod
    def of(cls, config: RunConfig, data: Dataset | None = None) -> Self:
        """data: takes the place of what `config.dataset` would build."""
        model_class = configured_class(config)
        sections = spelt_out(config, with_dataset=data is None)
        return cls(
            **sections,
            **{key: getattr(config, key) for key in ("train", "seed", "recipe", "changed")},
            model_class=model_class,
            model_version=model_version(model_class),
            data=build_dataset(config.dataset) if data is None else data,
        )

    @property
    def config(self) -> Config:
        """As a checkpoint stores it."""
        keys = {"model", "dataset", "backbone", "recipe", "seed", "train", "changed"}
        return json.loads(self.model_dump_json(include=keys))

    @property
    def num_objects(self) -> int:
        return int(self.model.get("num_objects") or self.data.num_objects)

    @property
    def digest(self) -> str:
        return digest([self._identity(self.config, self.num_objects), self.model_version])

    def trains_like(self, stored: Config, num_objects: int | None = None) -> bool:
        """Whether a stored config on the same data trains the same weights, versions aside."""
        try:
            stated = stored["model"].get("num_objects") or stored["dataset"].get("num_objects")
            usual = None if self.dataset.get("num_objects") else self.data.num_objects
            theirs = self._identity(stored, stated or num_objects or usual)
        except (KeyError, TypeError, AttributeError):
            return False
        return theirs == self._identity(self.config, self.num_objects)

    def _identity(self, config: Config, num_objects: object) -> list[Any]:
        trained = without_readout(config, self.model_class)
        options = training_options(trained, neutral_values(config, self.model_class))
        return [options, num_objects, config["seed"], self.data.fingerprint]


class ScoringSpec(_Spec):
    """model: the options that take the place of the run's own, for this scoring only."""

    dataset: Section
    data: SkipValidation[Dataset]
    split: Literal["train", "val", "test"] = "test"
    protocol: Literal["fair", "paper"] = "fair"
    model: Section = {}

    def planned(self, config: Config, model_class: Factory, version: str) -> Result:
        """The result for a run of `config`, before anything is measured."""
        model = with_defaults(config["model"] | self.model, model_class)
        own = getattr(model_class, "readout_options", ())
        readout = {key: model[key] for key in own_readout_changes(model, model_class)}
        if _shares_readout(model_class):
            shared = Readout().updated(**{key: model[key] for key in READOUT_OPTIONS})
            on_features, has_axes = (
                bool(config.get("backbone")),
                getattr(model_class, "has_axes", False),
            )
            readout |= shared.in_use(self.protocol, on_features, has_axes)
        return Result(
            model=model["name"],
            model_version=version,
            dataset=self.dataset["name"],
            dataset_fingerprint=self.data.fingerprint,
            dataset_options=self.dataset,
            trained_on=config.get("dataset", {}).get("name", "unknown"),
            split=self.split,
            recipe=config.get("recipe"),
            seed=config.get("seed"),
            protocol=self.protocol,
            readout_options=readout,
            adjusted={key: value for key, value in self.model.items() if key not in own},
            test_images=0,
            metrics={},
            config=without_readout(config, model_class),
            defaults=neutral_values(config, model_class),
            changed=[key for key in config.get("changed", ()) if key[len("model.") :] not in own],
        )


def configured_class(config: RunConfig) -> Factory:
    return model_factory(config.model, import_class(config.model.get("_target_")))


def spelt_out(config: RunConfig, with_dataset: bool = True) -> dict[str, Any]:
    """`model`, `dataset` and `backbone`, with the defaults of their constructors."""
    return {
        "model": with_defaults(config.model, configured_class(config)),
        "dataset": whole_dataset_section(config.dataset) if with_dataset else config.dataset,
        "backbone": config.backbone and with_defaults(config.backbone, Backbone),
    }


def whole_dataset_section(section: Section, *, saved: bool = False) -> Section:
    return with_defaults(section, dataset_factory(section, saved=saved))


def without_readout(config: Config, model_class: Factory) -> dict[str, Section]:
    """The sections that say how a run is trained."""
    readout = getattr(model_class, "readout_options", ())
    model = {key: value for key, value in config["model"].items() if key not in readout}
    others = {key: config.get(key) for key in ("dataset", "backbone", "train")}
    return {"model": model} | {key: section for key, section in others.items() if section}


def own_readout_changes(model: Section, model_class: Factory) -> list[str]:
    """Its read-out options, the shared read-out's aside, that are not at their default."""
    shared = READOUT_OPTIONS if _shares_readout(model_class) else ()
    own = [key for key in getattr(model_class, "readout_options", ()) if key not in shared]
    defaults = option_defaults(model_class)
    return [key for key in own if key in model and model[key] != defaults.get(key, ...)]


def neutral_values(config: Config, model_class: Factory) -> dict[str, Any]:
    """The default of each option that can decide weights, by dotted key."""
    model = {"model": option_defaults(model_class)}
    backbone = {"backbone": option_defaults(Backbone)} if config.get("backbone") else {}
    return flatten(model | backbone | {"train": TrainSettings().as_options()})


def _shares_readout(model_class: Factory) -> bool:
    parameters = inspect.signature(model_class).parameters.values()
    return any(isinstance(each.default, Readout) for each in parameters)
