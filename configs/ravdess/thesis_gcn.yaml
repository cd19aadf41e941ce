# Needs data.records=RAVDESS_RECORDS. Every emotion has the same two sentences, so it scores at chance.
base: ../thesis/gcn.yaml
data:
  labels: [angry, happy, neutral, sad]
