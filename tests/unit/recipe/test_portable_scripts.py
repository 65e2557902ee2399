"""macOS has bash 3.2 and BSD's tools. This reads the scripts for what those are known to lack."""

import re

import pytest
from support import ROOT

# Each with a line that it must find.
LACKING = {
    r"\b(mapfile|readarray|coproc)\b": "mapfile -t lines",
    r"\b(declare|local|typeset) -\w*[Agnlu]": "local -A table",
    r"\$\{[^}]*(\^|,|@[A-Za-z])\}": "${name,,}",
    r"\[-\d+\]": "${runs[-1]}",
    r"\$\{\w+:[^}:]*:-\d": "${name:0:-1}",
    r"\|&|&>>|;;?&|\{\w+\}[<>]": "run |& tee log",
    r"\bwait -n|\[\[ -v |\bglobstar|lastpipe|inherit_errexit|BASHPID|EPOCH(SEC|REAL)": "wait -n",
    r"\b(nproc|realpath|flock|timeout|setsid|stdbuf|shuf|tac|zcat|md5sum|sha\d+sum)\s": "nproc -h",
    r"\b(readlink|sed|stat|date|grep|ln|cp|mv|du|xargs) (-\w*[fcPT]\b|--\w)": "readlink -f x",
    r"\b(sed -\w*[ir]|date -d|ln -\w*r|du -\w*b|head -n -)": "sed -i s/a/b/ x",
}


@pytest.mark.parametrize(("pattern", "example"), LACKING.items(), ids=LACKING.values())
def test_no_script_uses(pattern, example):
    assert re.search(pattern, example)
    for path in (ROOT / "scripts").rglob("*.sh"):
        code = [line for line in path.read_text().split("\n") if not line.lstrip().startswith("#")]
        assert not [line for line in code if re.search(pattern, line)], path
