name: cae
recipes:
  fast:
    - model:
        phase_rate: 0.1  # at the weights' rate, phases often come to code position, not objects
        output_scale: 2.0
        output_shift: -3.0
        foreground_margin: 0.1
      train: {steps: 15000, learning_rate: 1e-2, weight_decay: 0.03, clip_norm: 0.1}
    - scenes: [kinds, ground]
      datasets: [three_shapes, four_shapes]
      train: {levelling: ground, restarts: 1, judged_at: [7500]}
    - datasets: [mnist_shape, mnist_shape_full]
      train: {steps: 6000, levelling: ground, restarts: 2, judged_at: [3000]}
    - datasets: [two_shapes]
      train: {steps: 3000, levelling: ground, restarts: 2, judged_at: [1500]}
    - datasets: [generated_tetrominoes, tetrominoes]
      model: {phase_rate: 1.0, split_pieces: true}
      train: {steps: 4000, learning_rate: 2e-3, levelling: ground}
    - datasets: [sem, sem_noisy]  # no plain ground
      model: {foreground_margin: null}

  paper:  # Löwe et al. (2022)
    - train: {steps: 10000, batch_size: 64, schedule: constant}
    # The length of the published runs on 3Shapes, the nearest for three or more objects.
    - datasets: [three_shapes, four_shapes, four_shapes_rgb, four_shapes_rgbd, shapes, sem, sem_noisy]
      train: {steps: 100000}
