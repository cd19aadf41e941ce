# The paper's DNN-WPE and MVDR, small enough for a CPU, with full reverberation and a real array's errors.
# Needs data.records=RECORDS and data.noise=FOLDER. Add --fold 1 to train one model.
task: enhancement
enhancer: cascade
cascade:
  width: 128
  hidden: 256
  blocks: 5
  wpe_stacks: 1
  taps: 4
  shortcut: true
data:
  validation: 0
  crop_seconds: 2.5
  buckets: 1
rooms:
  array: linear15
  count: 60
  test_count: 8
  separation: [10, 180]
mixing:
  direction_error: [0, 6]
  gain_error: 1
  speed: 1.25
  timbre: 5
train:
  steps: 200
  batch_size: 4
  learning_rate: 2e-3
  weight_decay: 0.01
  clip_norm: 10
  warmup: 0.05
  evaluations: 4
  final: false
