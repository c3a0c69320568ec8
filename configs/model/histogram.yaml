name: histogram
recipes: {fast: [], paper: []}  # nothing to train
