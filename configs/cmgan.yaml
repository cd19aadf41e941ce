# CMGAN at its published size, on the first microphone of mixtures. It needs an accelerator, the
# pesq extra, data.records=RECORDS and data.noise=FOLDER. To fine-tune, add init=CHECKPOINT.
task: enhancement
enhancer: cmgan
data:
  crop_seconds: 2
  buckets: 1
train:
  steps: 100000
  batch_size: 4
  learning_rate: 5e-4
  critic_learning_rate: 1e-3
  clip_norm: null # one norm for both players would tie them
  warmup: 0.01
  evaluations: 40
