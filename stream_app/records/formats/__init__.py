"""Wire formats, each behind the `Deserializer` interface."""
