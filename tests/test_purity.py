import ast

import pytest

from testkit.needs import ROOT

IMPURE_MODULES = {"os", "pathlib", "socket", "sqlite3", "subprocess", "threading", "time"}
IMPURE_CALLS = {"now", "today", "utcnow", "read_bytes", "read_text", "fromfile", "default_rng"}


@pytest.mark.parametrize("package", ["dsp", "modal", "earthquake", "diagnosis"])
def test_a_pure_package_uses_no_files_sockets_threads_or_clock(package):
    found = []
    for path in (ROOT / "edge" / "swaywatch" / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.Import(names):
                    used = {name.name for name in names} & IMPURE_MODULES
                case ast.ImportFrom("pathlib", [ast.alias("PurePath")]):
                    used = set()  # it only parses a name
                case ast.ImportFrom(module):
                    used = {module} & IMPURE_MODULES
                case ast.Call(ast.Name("open" | "print" | "input" as name)):
                    used = {name}
                case ast.Call(ast.Attribute(ast.Name("datetime" | "date"), name)):
                    used = {name} & IMPURE_CALLS
                case ast.Call(ast.Attribute(_, name)):
                    used = {name} & (IMPURE_CALLS - {"now"})
                case _:
                    used = set()
            found += [f"{path.name}:{node.lineno}: {name}" for name in used]
    assert not found
