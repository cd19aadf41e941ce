# The paper's DNN-WPE and MVDR at full size, on its 15-microphone line and in its rooms.
# Needs data.records=RECORDS and data.noise=FOLDER, and an accelerator.
task: enhancement
enhancer: cascade
data:
  crop_seconds: 6
rooms:
  array: linear15
  count: 6000 # of three sources each; the paper has 20,000 responses
  order: 10
train:
  steps: 40000
  batch_size: 32
  learning_rate: 5e-4
  weight_decay: 1e-5
  clip_norm: 10
  warmup: 0.02
  evaluations: 20
