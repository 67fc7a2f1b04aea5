import json
import os
import subprocess
import sys

from rollick.processes import quoted, start_python


def test_this_systems_shell_reads_a_quoted_path_as_it_was():
    paths = ["runs/ppo-1", "my runs/é", "it's", "a&b", "lr=0.1,(2)", r"runs\a b"]
    words = [sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))", *paths]
    assert json.loads(subprocess.check_output(" ".join(map(quoted, words)), shell=True)) == paths


def test_the_process_that_is_started_is_the_interpreter_itself_in_this_environment():
    code = "import json, os, sys; print(json.dumps([os.getpid(), sys.prefix]))"
    child = start_python(["-c", code], dict(os.environ), stdout=subprocess.PIPE)
    assert json.loads(child.communicate()[0]) == [child.pid, sys.prefix]
