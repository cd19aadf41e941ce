# The cocktail-party paper's Table 2. See ../paper/systems.yaml.
base: ../paper/systems.yaml
rows:
  [mcse, mvdr, wpe, raw,
   mcse_late, mvdr_late, wpe_late, raw_late,
   mcse_early, mvdr_early, wpe_early, raw_early]
