# The thesis's GCN at its size: 32,004 parameters for four labels. Needs data.records=RECORDS.
encoder: null
text:
  vectors: glove-wiki-gigaword-300
  filter: fourier
train:
  steps: 2250 # its 45 epochs, of 50 batches in the code that it follows
  batch_size: 128
  learning_rate: 5e-4
  evaluations: 45
  patience: 10
