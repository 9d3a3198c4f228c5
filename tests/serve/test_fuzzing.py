import subprocess
import sys
from pathlib import Path

CONFIG = """
[[operations]]
include-path-regex = "ad_id"
parameters = { "path.ad_id" = "%s", "path.name" = "%s" }
"""


def test_schemathesis_finds_no_error_and_no_answer_off_the_schema(served, tmp_path):
    for known in (("lucky", "dwell"), ("huge", "sales")):
        (tmp_path / "schemathesis.toml").write_text(CONFIG % known)
        options = "--checks not_a_server_error,response_schema_conformance --phases coverage,fuzzing --max-examples 25"
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{served.url}/openapi.json", "--seed", "1"]
        done = subprocess.run([*command, *options.split()], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-4000:]
