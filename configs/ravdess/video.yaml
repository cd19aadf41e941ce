# Faces alone, on a frozen ViT. Needs data.records=RAVDESS_RECORDS.
base: [best.yaml, faces.yaml]
encoder: null
