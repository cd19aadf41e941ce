# A CMGAN that a CPU can train, on noise alone. Needs data.records=RECORDS and data.noise=FOLDER.
base: cmgan.yaml
cmgan:
  width: 8
  blocks: 1
  heads: 1
  dropout: 0
  critic_width: 4
data:
  crop_seconds: 1
  validation: 0
  trim: true
rooms:
  order: 0
  count: 8
  test_count: 8
mixing:
  alone: 1
  snr: [0, 15]
train:
  steps: 160
  learning_rate: 6e-3
  critic_learning_rate: 3e-3
  warmup: 0.05
  evaluations: 2
  final: false
