name: rf
scaled_with_steps: [collage_fade]
recipes:
  # These follow OrthoRF's.
  fast:
    - &any_data
      model: {components: 6, architecture: standard, foreground_margin: 0.1}
      train: {steps: 15000, learning_rate: 4e-3, weight_decay: 0.03, clip_norm: 0.1}
    - scenes: [ground, layers, other, features]
      datasets: [mnist_shape, mnist_shape_full, four_shapes, sem, sem_noisy]
      like: rf/emergent
    - scenes: [kinds]
      datasets: [shapes, generated_tetrominoes, tetrominoes]
      model:
        components: null
        spare_components: 0
        positive_output: true
        output_scale: 2.0
        output_shift: -3.0
        collage_weight: 0.05
        collage_fade: [2000, 2800]
      train:
        steps: 4000
        optimiser: muon
        learning_rate: 1e-2
        warmup_steps: 100
        weight_decay: 0.1
        levelling: ground
        restarts: 2
        judged_at: [1500]
    - datasets: [shapes, generated_tetrominoes, tetrominoes]  # their kinds repeat
      model: {collage_matching: true, collage_fade: null, split_pieces: true}
      train: {restarts: 0}
    - datasets: [shapes]
      model: {views: 8}

  emergent:
    - *any_data
    - scenes: [kinds, ground]
      datasets: [four_shapes]
      train: {levelling: ground, restarts: 1, judged_at: [7500]}
    - datasets: [mnist_shape, mnist_shape_full]
      model: {components: 2, positive_output: true, output_scale: 2.0, output_shift: -3.0}
      train: {steps: 8000, learning_rate: 8e-3, levelling: ground, restarts: 2, judged_at: [4000]}
    - datasets: [shapes]
      model: {components: 5, split_pieces: true, views: 8}
      train: {steps: 7000}
    - datasets: [sem, sem_noisy]
      model:
        components: 5
        positive_output: true
        output_shift: -1.0
        purity_weight: 0.05
        foreground_margin: null
      train:
        steps: 1600
        batch_size: 8
        optimiser: muon
        learning_rate: 1e-2
        warmup_steps: 50
        weight_decay: 0.15

  paper:  # Löwe et al. (2023)
    - train: {steps: 100000, batch_size: 64, schedule: constant, clip_norm: 0.1}
    - datasets: [sem, sem_noisy]  # as in the OrthoRF paper
      model: {components: 5}
    - backbone: true  # their settings for Pascal VOC
      model: {width: 128, components: 10, architecture: deep, mode_filter: true}
      train: {steps: 30000, weight_decay: 1e-6}
    - backbone: true
      datasets: [pascal_voc]
      dataset: {train_list: trainaug, size: 320, num_objects: 3}
