"""From a config to an assembled, loaded model."""
