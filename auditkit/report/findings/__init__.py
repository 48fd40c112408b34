"""What a reader must know about a report, as sentences with their evidence."""
