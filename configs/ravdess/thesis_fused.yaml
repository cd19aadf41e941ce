# Needs data.records=RAVDESS_RECORDS.
base: [../thesis/fused.yaml, thesis_hubert.yaml]
