# The thesis's GCN and HuBERT, trained side by side, under the maximum of their softmaxes.
base: hubert.yaml
text:
  vectors: glove-wiki-gigaword-300
  filter: fourier
fusion:
  kind: max
train:
  text_learning_rate: 5e-4
