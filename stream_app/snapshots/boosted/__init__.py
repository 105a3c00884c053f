"""Reading the boosted trees that adjust a snapshot's stream tree."""
