name: components
recipes: {fast: [], paper: []}  # nothing to train
