"""Builds Go programs."""
import os

from support.harness import BUILD, run
from support.needs import need_program


def build_go(folder, source):
    """The cache outlasts a run of the tests, since the standard library takes long to compile."""
    go = need_program("go")
    (folder / "main.go").write_text(source)
    run(go, "build", "-o", "program", "main.go", cwd=folder,
        env={**os.environ, "GOCACHE": BUILD / "tests" / "go-cache", "GOPATH": folder / "path",
             "GOPROXY": "off"})
    return folder / "program"
