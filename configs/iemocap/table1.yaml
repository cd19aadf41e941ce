# The cocktail-party paper's Table 1, after its row for the raw mixture. See ../paper/systems.yaml.
base: ../paper/systems.yaml
rows:
  [raw, wavlm, wavlm_se, cmgan, cmgan_tuned, mcse,
   wavlm_early, wavlm_se_early, cmgan_early, cmgan_tuned_early, mcse_early]
