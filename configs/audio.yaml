# A frozen encoder, run once for all folds, under a learned mix of layers with attentive pooling.
# Needs data.records=RECORDS.
encoder: facebook/wav2vec2-base-960h
model:
  freeze: encoder
  depth: 0.6 # the upper layers are about words, not about how they were said
head:
  kind: attentive
data:
  buckets: 2
  validation: 0 # on a small corpus, a few speakers pick a step worse than a fixed schedule does
train:
  steps: 400
  batch_size: 32
  learning_rate: 0.015
  evaluations: 2
