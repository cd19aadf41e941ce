# A GCN tuned on MELD's validation set, for any corpus with text.
# Needs data.records=RECORDS and text.vectors=FILE.
encoder: null
text:
  vectors: glove-wiki-gigaword-50
  filter: chebyshev
  order: 1
  layers: 1
  width: 256
  pooling: max
  dropout: 0.5
  learned_words: 500 # rarer words would be learned by heart
data:
  buckets: 3
train:
  steps: 1000
  batch_size: 128
  learning_rate: 4e-3
  weight_decay: 0.3
  class_weights: root
  monitor: weighted_f1
  evaluations: 4
