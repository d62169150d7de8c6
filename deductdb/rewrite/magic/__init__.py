"""Magic sets. Start at `transformation`, which uses `sideways` to find each `adornment`."""
