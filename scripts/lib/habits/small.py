"""Small repositories, one for each runner, whose second commit fixes `twice` and adds a test of it."""

import subprocess
from pathlib import Path

EXTENSION = """
#include <Python.h>
static PyObject *twice(PyObject *self, PyObject *n) { return PyLong_FromLong(PyLong_AsLong(n) OPERATOR 2); }
static PyMethodDef methods[] = {{"twice", twice, METH_O}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_calc", 0, -1, methods};
PyMODINIT_FUNC PyInit__calc(void) { return PyModule_Create(&module); }
"""

PYPROJECT = """
[build-system]
requires = ["setuptools", "setuptools-scm"]
[project]
name = "small-calc"
dynamic = ["version"]
[tool.setuptools_scm]
write_to = "src/calc/_version.py"
"""

CMAKE = """
cmake_minimum_required(VERSION 3.10)
project(calc C)
enable_testing()
file(GLOB tests RELATIVE ${CMAKE_SOURCE_DIR}/tests tests/of_*.c)
foreach(test ${tests})
  add_executable(${test}.run tests/${test} calc.c)
  add_test(NAME ${test} COMMAND ${test}.run)
endforeach()
"""

# In each file, OPERATOR is wrong at first. One whose name has NUMBER is a test of that number.
PROJECTS = {
    "python": {
        "pyproject.toml": PYPROJECT,
        "setup.py": "from setuptools import Extension, setup\n"
        "setup(ext_modules=[Extension('calc._calc', ['src/calc/_calc.c'])])\n",
        ".gitignore": "_version.py\nbuild/\n",
        "src/calc/__init__.py": "from ._calc import twice\nfrom ._version import version\n",
        "src/calc/_calc.c": EXTENSION,
        "tests/test_NUMBER.py": "import calc\ndef test_it(): assert calc.twice(NUMBER) == NUMBER + NUMBER\n",
    },
    "typescript": {
        "package.json": '{"type": "module", "scripts": {"test": "lint && vitest"}, "devDependencies": {"vitest": "2.1.9"}}',
        "src/calc.ts": "export const twice = (n: number) => n OPERATOR 2;\n",
        "test/NUMBER.test.ts": "import { expect, it } from 'vitest';\nimport { twice } from '../src/calc';\n"
        "it('doubles', () => expect(twice(NUMBER)).toBe(NUMBER + NUMBER));\n",
    },
    "rust": {
        "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n[dependencies]\nitoa = "1"\n',
        "src/lib.rs": "pub fn twice(n: u8) -> String { itoa::Buffer::new().format(n OPERATOR 2).into() }\n",
        "tests/of_NUMBER.rs": "#[test]\nfn doubles() { assert_eq!(calc::twice(NUMBER), (NUMBER + NUMBER).to_string()); }\n",
    },
    "c": {
        "CMakeLists.txt": CMAKE,
        "calc.c": "int twice(int n) { return n OPERATOR 2; }\n",
        "tests/of_NUMBER.c": "int twice(int);\nint main(void) { return twice(NUMBER) != NUMBER + NUMBER; }\n",
    },
    "go": {
        "go.mod": "module example.invalid/calc\n\ngo 1.19\n",
        "calc.go": "package calc\n\nfunc Twice(n int) int { return n OPERATOR 2 }\n",
        "ofNUMBER_test.go": 'package calc\n\nimport "testing"\n\n'
        "func TestNUMBER(t *testing.T) {\n\tif Twice(NUMBER) != NUMBER+NUMBER {\n\t\tt.Fail()\n\t}\n}\n",
    },
}


def write(name: str, folder: Path) -> None:
    settings = ["user.name=test", "user.email=test@example.invalid", "commit.gpgsign=false"]
    git = ["git", *(word for setting in settings for word in ["-c", setting])]
    for operator, number in [("+", "2"), ("*", "3")]:
        for path, text in PROJECTS[name].items():
            file = folder / path.replace("NUMBER", number)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text.replace("OPERATOR", operator).replace("NUMBER", number))

        for arguments in [["init", "-q"], ["add", "-A"], ["commit", "-qm", f"Double {number} in {name}"]]:
            subprocess.run([*git, *arguments], cwd=folder, check=True)
