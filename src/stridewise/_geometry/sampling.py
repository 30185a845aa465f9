from typing import NamedTuple
class Sampling(NamedTuple):
    length: int
    size: int
