# The most accurate audio-only recipe found for RAVDESS. Needs data.records=RAVDESS_RECORDS.
encoder: openai/whisper-large-v3-turbo
model:
  freeze: encoder
  depth: 0.75 # on clips that are not padded to 30 s, the top layers lose the voice
  trim: true
head:
  kind: linear
  first_layer: 9
data:
  validation: 0
train:
  steps: 600
  batch_size: 32
  learning_rate: 0.009
  loss: squared
  evaluations: 1
