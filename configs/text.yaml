encoder: null
text:
  vectors: glove-wiki-gigaword-50
  filter: chebyshev
  order: 1
  width: 128
  dropout: 0.3
  word_dropout: 0.1
  learned_words: 3000
data:
  buckets: 4
train:
  steps: 800
  batch_size: 128
  learning_rate: 2e-3
  class_weights: none
  monitor: weighted_f1
  evaluations: 8
