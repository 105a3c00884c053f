"""The `treewire` command without its dropping of repeated rows. The soak must fail with it."""

from unittest.mock import patch

from stream_app.cli.main import main
from stream_app.job.shards.marks import Marks

if __name__ == "__main__":
    with patch.object(Marks, "admit", lambda _, block: block):
        main()
