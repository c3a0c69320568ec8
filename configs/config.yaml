# The order in which files are merged; later ones win. `benchmark.run --help` gives the defaults.
defaults:
  - _self_
  - model: orthorf
  - dataset: mnist_shape
  - backbone: none
  - recipe: fast
  - optional recipe_settings@_global_: chosen  # what the model's recipe says for this dataset
