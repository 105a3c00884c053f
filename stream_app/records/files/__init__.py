"""One streaming reader for CSV, TSV, JSON Lines and Parquet. `reader.FileReader` is its door."""
