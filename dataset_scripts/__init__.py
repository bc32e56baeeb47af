"""The one record, its parquet writer and reader, and one builder per source."""
