"""Pure, jitted array signal processing."""
