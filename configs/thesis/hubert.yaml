# The thesis's audio system: HuBERT base, fine-tuned. Needs data.records=RECORDS.
# The thesis names no head and no rates, so those are finetune.yaml's.
base: ../finetune.yaml
encoder: facebook/hubert-base-ls960
model:
  depth: 1
train:
  steps: 2000
  batch_size: 8
