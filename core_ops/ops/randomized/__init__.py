"""Operations built on hashes and on random numbers."""
