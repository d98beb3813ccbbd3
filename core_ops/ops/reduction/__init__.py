"""Operations that work along axes."""
