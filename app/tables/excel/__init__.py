"""Reading workbooks, and filling them in place."""
