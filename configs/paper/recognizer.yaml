# The cocktail-party paper's back-end (sections 4 and 5.2), for an accelerator. Needs data.records=RECORDS.
# The paper names no optimiser, rate or length of training, so those are ours.
encoder: facebook/hubert-large-ll60k # 24 layers of 1024
model:
  freeze: front
  dtype: bfloat16
  remat: true
head:
  kind: bilstm
  units: 60
train:
  steps: 20000
  batch_size: 32
  learning_rate: 5e-4
  encoder_learning_rate: 2e-5
  evaluations: 20
  monitor: ua
