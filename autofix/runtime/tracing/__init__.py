"""From a traced run to findings, and to fixes that further runs have checked."""
