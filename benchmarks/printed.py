"""The mean squared errors printed in Rabin and Fishelov (2019), Tables 1 to 5."""

# By (table of the paper, data, C over columns, hidden share): one direction, two, mean, commonest value.
TABLES: dict[tuple[int, str, float, float], tuple[float | None, ...]] = {
    (1, "mice", 2.0, 0.2): (0.1545, 0.1468, 1.0047, 9.5592),
    (1, "mice", 2.0, 0.5): (0.2722, 0.2702, 0.9999, 9.5419),
    (1, "mice", 2.0, 0.8): (0.5756, 0.5923, 1.0056, 7.8405),
    (2, "mice", 0.5, 0.2): (0.1460, 0.1444, 1.0065, 9.9686),
    (2, "mice", 0.5, 0.5): (0.2603, 0.2565, 0.9959, 10.0160),
    (2, "mice", 0.5, 0.8): (0.5691, 0.5655, 1.0024, 8.4540),
    (3, "voice", 2.0, 0.2): (0.5843, 0.5793, 0.9954, 10.9006),
    (3, "voice", 2.0, 0.5): (0.7047, 0.6788, 1.0206, 8.2944),
    (3, "voice", 2.0, 0.8): (0.8408, 0.8103, 1.0433, 5.0751),
    (4, "voice", 0.5, 0.2): (0.5761, 0.5755, 0.9904, 10.6954),
    (4, "voice", 0.5, 0.5): (0.6858, 0.6736, 1.0172, 8.7580),
    (4, "voice", 0.5, 0.8): (0.8432, 0.8269, 1.0415, 4.8659),
    (5, "ecoli", 2.0, 0.05): (0.66, 0.62, 0.96, None),
    (5, "wine", 2.0, 0.05): (0.46, 0.43, 0.94, None),
    (5, "housing", 2.0, 0.05): (0.34, 0.32, 0.98, None),
}

# From the text of section 5: the mice table with decay rates of 1.2 over rows and 4 over columns.
SEPARATE_DECAY = {("mice", 0.5): 0.2136, ("mice", 0.8): 0.4043}

# Table 5 also quotes other methods. This is the one that beats the pyramid: IRMI.
OTHER_METHODS = {("housing", 0.05): 0.28}


def best(name: str, share: float) -> float:
    """The least error that the paper prints for a case, under any setting or method."""
    pyramids = [error for key, row in TABLES.items() if key[1::2] == (name, share) for error in row[:2]]
    others = [SEPARATE_DECAY.get((name, share)), OTHER_METHODS.get((name, share))]
    return min(error for error in pyramids + others if error is not None)
