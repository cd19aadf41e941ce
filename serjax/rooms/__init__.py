"""Banks of room responses, simulated or measured."""
