"""What the low-rank methods share: the SVD, the iteration and the fold-in of new rows."""
