"""Builds Go programs."""
import os

from support.harness import BUILD, run
from support.needs import need_program


def go_environment(folder):
    """The cache outlasts a run of the tests, since the standard library takes long to compile."""
    return {**os.environ, "GOCACHE": BUILD / "tests" / "go-cache", "GOPATH": folder / "path",
            "GOPROXY": "off", "GOTOOLCHAIN": "local", "CGO_ENABLED": "1", "CC": "gcc"}


def build_go(folder, source, *flags, go="go", name="program", **settings):
    (folder / "main.go").write_text(source)
    run(need_program(go), "build", *flags, "-o", name, "main.go", cwd=folder,
        env={**go_environment(folder), **settings})
    return folder / name
