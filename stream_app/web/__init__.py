"""The prediction API and the dashboard, fed by the snapshots topic alone."""
