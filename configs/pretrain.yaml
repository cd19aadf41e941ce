# Adapts an encoder to audio, with no labels, by HuBERT's masked prediction. Needs data.records=RECORDS.
# Then: serjax train configs/finetune.yaml init=RUN ...
task: pretraining
encoder: facebook/wav2vec2-base-960h
model:
  depth: 0.6 # as in the recipes that start from it
units:
  count: 100
data:
  validation: 0
  buckets: 2
train:
  steps: 200
  batch_size: 8
  learning_rate: 2e-3
  encoder_learning_rate: 1e-4
  evaluations: 4
