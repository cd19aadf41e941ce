"""What every layer shares: errors, files, configs, labels, geometry and batch types."""
