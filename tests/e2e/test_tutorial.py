import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.servers.process import ROOT, Process, free_port, program, until


def test_the_tutorials_commands_give_the_output_that_it_shows(kafka, redis, launch, tmp_path):
    text = (ROOT / "docs/tutorial.md").read_text()
    own = {"127.0.0.1:9092": kafka.address, "6379": redis.port, "8000": free_port(), "9090": free_port()}
    own["ad-events"] = kafka.create_topic(4)
    text = re.sub("|".join(own), lambda found: str(own[found[0]]), text)
    (folder := tmp_path / "tutorial").mkdir()
    path = [Path(sys.executable).parent, Path(program("prometheus")).parent, os.environ["PATH"]]
    env = {"PATH": os.pathsep.join(map(str, path)), "no_proxy": "127.0.0.1"}

    def check(commands, expected):
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(["sh", "-ec", commands], cwd=folder, env=os.environ | env, timeout=60, **output)
        assert expected or done.returncode == 0, done.stdout
        assert doctest.OutputChecker().check_output(expected.strip(), done.stdout.strip(), doctest.ELLIPSIS), (
            done.stdout
        )
        return True

    blocks = re.findall(r"```sh\n(.*?)\n```(?:\n\n```text\n(.*?)```)?", text, re.DOTALL)
    assert len(blocks) == text.count("```sh") and "BetastreamLowEvidence" in blocks[-1][1]
    for commands, expected in blocks:
        if commands.endswith("&"):
            launch(lambda _, commands=commands: Process(["sh", "-c", "exec " + commands[:-1]], folder, env))
        elif commands.startswith("curl"):
            until(lambda commands=commands, expected=expected: check(commands, expected), 60, 0.5)
        else:
            check(commands, expected)
