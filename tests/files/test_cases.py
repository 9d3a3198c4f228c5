"""Every row of the shared list of inputs that were misread, through the command."""

import csv
import io
import re
import shlex
from concurrent.futures import ThreadPoolExecutor

from tests.servers.product import command
from tests.support import expected_cases


def test_every_case_gives_its_right_result(cases):
    def outcome(case):
        flags = [cases / flag if flag.endswith(".yaml") else flag for flag in shlex.split(case.flags)]
        ran = command("analyze", cases / case.name, *flags, "--format", "csv", env={"PYTHONIOENCODING": "cp1252"})
        remedy = re.match(r"Or a refusal .*`(--\w+)`", case.note)
        if ran.returncode:
            return case.counts if remedy and remedy[1] in ran.stderr else ran.stderr
        rows = csv.DictReader(io.StringIO(ran.stdout))
        return {row["ad_id"].removeprefix("'"): (int(row["impressions"]), int(row["clicks"])) for row in rows}

    listed = expected_cases(cases)
    with ThreadPoolExecutor(2) as pool:
        found = {case.name: result for case, result in zip(listed, pool.map(outcome, listed), strict=True)}
    assert found == {case.name: case.counts for case in listed}
