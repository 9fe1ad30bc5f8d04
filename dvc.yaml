vars:
  # The clone's own environment if it has one, and otherwise the active one.
  # One BLAS thread, as in the fraudstream command, so that both come to the same weights.
  - python: env OPENBLAS_NUM_THREADS=1 PATH=".venv/bin:$PATH" python

stages:
  split:
    cmd: >-
      ${python} -m fraudstream_console.stages split "${data}" ${read} ${split}
      --out pipeline/split.npz
    deps:
      - ${data}
      - fraudstream/batch
      - fraudstream/features
      - fraudstream/tables
      - trainer/fraudstream_trainer/data
    outs:
      - pipeline/split.npz

  train:
    cmd: >-
      ${python} -m fraudstream_console.stages train pipeline/split.npz ${train}
      --out pipeline/model.onnx
    deps:
      - pipeline/split.npz
      - fraudstream/model
      - fraudstream/monitoring
      - trainer/fraudstream_trainer
    outs:
      - pipeline/model.onnx

  evaluate:
    cmd: >-
      ${python} -m fraudstream_console evaluate "${data}" ${read}
      --model pipeline/model.onnx --json > metrics.json
    deps:
      - ${data}
      - pipeline/model.onnx
      - fraudstream/monitoring
      - fraudstream/pipeline
      - fraudstream/tables
      - trainer/fraudstream_trainer/evaluation
    metrics:
      - metrics.json:
          cache: false
