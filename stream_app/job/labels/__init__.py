"""Late labels: records that wait for their other half."""
