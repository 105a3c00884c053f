"""Random faults under load, then the proof that each record was learned exactly once."""
