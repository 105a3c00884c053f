"""What the dashboard asks the server for. None of it is a stable API."""
