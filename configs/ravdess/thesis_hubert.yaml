# The thesis's three epochs, on the lower half of the layers. Needs data.records=RAVDESS_RECORDS.
base: ../thesis/hubert.yaml
model:
  depth: 0.5
  trim: true
data:
  labels: [angry, happy, neutral, sad]
  validation: 0
  buckets: 3
train:
  steps: 210
  evaluations: 3
