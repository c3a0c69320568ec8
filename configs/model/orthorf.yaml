name: orthorf
scaled_with_steps: [competition_warmup, gram_warmup, collage_fade]
recipes:
  # An entry applies to its datasets, and to other data of its scenes; with neither, to all.
  # Later entries win.
  fast:
    - &any_data
      model: {positive_output: true, competition_warmup: [600, 1800]}
      train: {steps: 15000, learning_rate: 4e-3, weight_decay: 0.03, clip_norm: 0.1}
    - scenes: [ground, other, features]
      datasets: [mnist_shape, mnist_shape_full, four_shapes]
      like: orthorf/emergent
    - scenes: [kinds]
      datasets: [shapes, generated_tetrominoes, tetrominoes]
      model:
        width: 32
        spare_components: 0
        output_scale: 2.0
        output_shift: -3.0
        competition_warmup: [400, 1200]
        gram_warmup: [1200, 2000]
        collage_weight: 0.05
        collage_fade: [2000, 2800]
        by_colour: true
        amodal_threshold: 0.3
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
    - scenes: [layers]
      datasets: [sem, sem_noisy]
      model:
        width: 32
        output_shift: -1.0
        gram_weight: 1e-4
        competition_warmup: [200, 600]
        gram_warmup: [600, 1200]
        tone_weight: 1.0
        readout: layers
        by_colour: true
        layer_threshold: 0.44
        amodal_threshold: 0.4
        foreground_margin: null
      train:
        steps: 4000
        batch_size: 8
        optimiser: muon
        learning_rate: 1e-2
        warmup_steps: 100
        weight_decay: 0.1
        levelling: range

  # No rough masks guide the axes: objects must find their own.
  emergent:
    - *any_data
    - scenes: [kinds, ground]
      train: {levelling: ground, restarts: 1, judged_at: [7500]}
    - datasets: [mnist_shape, mnist_shape_full]
      model:
        width: 32
        components: 2
        output_scale: 2.0
        output_shift: -3.0
        gram_warmup: [1800, 3000]
        balance_weight: 0.02
        readout: calibrated
      train: {steps: 8000, learning_rate: 8e-3, levelling: ground, restarts: 2, judged_at: [3000]}
    - datasets: [mnist_shape_full]
      train: {steps: 10000}
    - datasets: [four_shapes]
      model: {positive_output: false, competition_warmup: null}
      train: {levelling: ground}
    - datasets: [shapes]
      model: {positive_output: false, gram_warmup: [1800, 3000], split_pieces: true, views: 8}
      train: {steps: 7000}
    - datasets: [sem, sem_noisy]
      model:
        width: 32
        output_shift: -1.0
        gram_weight: 1e-4
        competition_warmup: [400, 1000]
        gram_warmup: [1000, 1600]
        purity_weight: 0.05
        readout: layers
        layer_threshold: 0.35
        foreground_margin: null
      train:
        steps: 1600
        batch_size: 8
        optimiser: muon
        learning_rate: 1e-2
        warmup_steps: 50
        weight_decay: 0.15

  # The settings for 4Shapes, which datasets without published ones borrow.
  paper:
    - model: {components: 5, gram_weight: 0.8, readout: paper_threshold, foreground_margin: null}
      train: {steps: 200000, warmup_steps: 1000, clip_norm: 0.1}
    # λ is not published for MNIST&Shape and Shapes.
    - datasets: [mnist_shape, mnist_shape_full]
      model:
        width: 128
        components: 2
        architecture: large_kernels
        negative_slope: 0.01
        gram_weight: 0.1
      train: {steps: 100000}
    - datasets: [shapes]
      model: {width: 128, components: 8, gram_weight: 0.1}
      train: {steps: 100000}
    - datasets: [sem, sem_noisy]
      model: {gram_weight: 0.1}
      train: {warmup_steps: 0}
