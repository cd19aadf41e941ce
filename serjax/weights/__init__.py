"""Published checkpoints to parameter trees."""
