"""Operations that pool and resize images."""
