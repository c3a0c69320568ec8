"""From `key=value` overrides and recipes to a checked config. Nothing here imports torch."""

from benchmark.configuration.compose import compose_config, compose_section, compose_sweep
from benchmark.configuration.settings import Config, RunConfig

__all__ = ["Config", "RunConfig", "compose_config", "compose_section", "compose_sweep"]
