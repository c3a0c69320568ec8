name: kmeans
recipes: {fast: [], paper: []}  # nothing to train
