"""Sources in; findings and fixed sources out."""
