# The thesis's Table 1, for `serjax study`. Needs data.records=RECORDS and text.vectors=FILE.
rows: [gcn, hubert, fused]
train:
  final: false
stages:
  gcn: {title: The GCN on the words, recipe: configs/thesis/gcn.yaml}
  hubert: {title: HuBERT base, recipe: configs/thesis/hubert.yaml}
  fused: {title: The maximum of both, recipe: configs/thesis/fused.yaml, against: [gcn, hubert]}
