# Sound and faces, as a weighted mean of their probabilities. Needs data.records=RAVDESS_RECORDS.
base: [best.yaml, faces.yaml]
fusion:
  kind: weighted
data:
  validation: 0.15 # these speakers set the weights, and then join the training
train:
  refit: true
