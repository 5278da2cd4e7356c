"""Files and JSON to a typed table and back; columns to a numeric matrix and back."""
