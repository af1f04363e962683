# shellcheck shell=bash
# The versions of the Python package's dependencies that are tested, type-checked and measured.

CLIENT_REQUIREMENTS=(grpcio==1.86.1 msgspec==0.23.0 protobuf==7.37.1 tomlkit==0.15.3 tqdm==4.70.2 pandas==3.1.2)

# Puts a Python on PATH that has those and pytest. The package itself is found through PYTHONPATH.
client_tools() {
  python_tools client "${CLIENT_REQUIREMENTS[@]}" pytest==9.2.0
}
