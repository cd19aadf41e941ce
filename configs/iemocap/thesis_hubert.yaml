# IEMOCAP's four classes and session folds. Needs data.records=IEMOCAP_RECORDS.
base: ../thesis/hubert.yaml
