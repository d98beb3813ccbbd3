"""Operations that propose, select and sample boxes."""
