# A small MVDR that is told no direction, and must pick its talker by the lips alone.
# Needs data.records=RECORDS with lips, and data.noise=FOLDER. Add --fold 1 to train one model.
base: front_end_small.yaml
cascade:
  stages: mvdr
  direction: false
  lips: true
  lip_width: 8
  lip_pixels: 32
  width: 96
  hidden: 96
  blocks: 3
  shortcut: false
data:
  crop_seconds: 1.5
  trim: true
rooms:
  array: respeaker4
  count: 40
  order: 10
  t60: [0.15, 0.4]
  separation: [30, 180]
mixing:
  snr: [10, 25]
  overlap: 1
  speed: 1
  timbre: 0
train:
  steps: 400
  batch_size: 3
  learning_rate: 4e-3
