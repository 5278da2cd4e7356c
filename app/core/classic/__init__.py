"""The Laplacian pyramids of Rabin and Fishelov (2019), as published."""
