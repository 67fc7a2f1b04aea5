import json
import subprocess
import sys

from rollick.processes import quoted


def test_this_systems_shell_reads_a_quoted_path_as_it_was():
    paths = ["runs/ppo-1", "my runs/é", "it's", "a&b", "lr=0.1,(2)", r"runs\a b"]
    words = [sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))", *paths]
    assert json.loads(subprocess.check_output(" ".join(map(quoted, words)), shell=True)) == paths
