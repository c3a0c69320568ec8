# @package _global_
recipe: emergent
