# Needs data.records=RAVDESS_RECORDS.
base: ../thesis/hubert.yaml
data:
  labels: [angry, happy, neutral, sad]
