# Sound and faces, fused by cross-modal attention. Needs data.records=RAVDESS_RECORDS.
base: [best.yaml, faces.yaml]
fusion:
  kind: attention
train:
  fusion_learning_rate: 1e-3
