# The faces' branch of the RAVDESS recipes. It is a part, and no recipe by itself.
video:
  encoder: facebook/dinov2-small # as accurate here as ViT-Base, for half the arithmetic
  pixels: 168
  first_layer: 4
train:
  steps: 400
