"""What all trees of a model share: its vocabulary, its columns and its window of rows."""
