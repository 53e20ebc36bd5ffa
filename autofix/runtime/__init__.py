"""From a crash log or a real run to findings, and from a fix to a comparison of gradients."""
