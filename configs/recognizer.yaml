# The shipped recogniser. Needs data.records=CREMA_D_RECORDS and data.noise=ESC_10.
encoder: openai/whisper-small
model:
  freeze: encoder
  depth: 0.75
  trim: true
  calibrate: true
  room_tone: true
head:
  kind: linear
  first_layer: 5
data:
  test_speakers: [1004, 1010, 1016, 1022, 1028, 1034, 1046, 1052, 1058, 1064, 1076, 1088]
  validation: 0.08
augment:
  copies: 1
  enhanced: 0.4
  dried: 0.5
rooms:
  count: 80
  separation: [15, 180]
mixing:
  snr: [3, 25]
  direction_error: [0, 6]
  gain_error: 1
  close: 0.3
  speed: 1.12
  timbre: 5
train:
  steps: 2000
  batch_size: 32
  learning_rate: 0.007
  loss: squared
  evaluations: 1
  final: false
