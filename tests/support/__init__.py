"""What the tests share: slow twins, made-up records, and real servers."""
