"""Runs the JavaScript reader that the docs offer."""

import json
import shutil
import subprocess
from pathlib import Path

import msgspec
import playwright

READER = Path(__file__).parents[2] / "docs" / "predict.mjs"


def javascript_answers(snapshot, records):
    script = f"""
        import {{ json }} from "node:stream/consumers";
        import {{ predictor }} from {json.dumps(READER.as_uri())};
        const [snapshot, records] = await json(process.stdin);
        console.log(JSON.stringify(records.map(predictor(snapshot))));
    """
    node = shutil.which("node") or Path(playwright.__file__).parent / "driver" / "node"
    given = msgspec.json.encode([snapshot.document, records])
    return json.loads(
        subprocess.check_output([node, "--input-type=module", "-e", script], input=given)
    )
