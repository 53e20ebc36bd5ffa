"""The abstract interpreter: sources in, hazards out."""
