"""What every layer shares: conditions, caveats, the audit's record, errors and safe writing."""
