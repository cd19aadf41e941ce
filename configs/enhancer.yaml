# The shipped enhancer. Needs data.records=CREMA_D_RECORDS and data.noise=ESC_10.
# It is sized for two CPU cores. With an accelerator, raise the steps, the batch and rooms.count.
task: enhancement
enhancer: refiner
data:
  test_speakers: [1004, 1010, 1016, 1022, 1028, 1034, 1046, 1052, 1058, 1064, 1076, 1088]
  validation: 0
  crop_seconds: 2.5
  buckets: 1
rooms:
  array: any
  count: 200
  test_count: 16
  width: [3, 10]
  height: [2.4, 6]
  t60: [0.12, 1]
  distance: [0.5, 5]
  rise: [-0.3, 0.6]
  separation: [4, 180]
mixing:
  snr: [-2, 25]
  sir: [-8, 8]
  hiss: [25, 55]
  direction_error: [0, 7]
  gain_error: 1.5
  alone: 0.18
  turns: 0.1
  absent: 0.03
  close: 0.12
  unguided: 0.22
  speed: 1.3
  timbre: 7
loss:
  si_snr: 0.03
  spectrum: 0.05
  envelope: 3
  level: 0.02
  filters: 0.3
train:
  steps: 1800
  batch_size: 4
  learning_rate: 2e-3
  weight_decay: 0.03
  warmup: 0.02
  schedule: linear
  evaluations: 36
  final: false
