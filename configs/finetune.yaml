# Fine-tunes the encoder above its convolutional front, whose output is computed once for all folds.
# Needs data.records=RECORDS. The steps suit about an hour and a half of speech; raise them for more.
encoder: facebook/wav2vec2-base-960h
model:
  freeze: front
  depth: 0.6
  dropout: 0 # it would inflate the deviations that the head pools, in training only
  time_mask: 0.05
head:
  kind: attentive
data:
  validation: 0.1
train:
  steps: 360
  batch_size: 16
  learning_rate: 0.008
  encoder_learning_rate: 1e-4
  label_smoothing: 0.1
  evaluations: 4
  monitor: ua
