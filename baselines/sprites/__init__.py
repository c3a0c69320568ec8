"""Layered sprites: learned templates, each put where it explains an image best."""

from baselines.sprites.model import Sprites

__all__ = ["Sprites"]
