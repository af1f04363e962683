"""`task build --push` puts images in a real registry that wants a password, and a sweep runs from those."""

import base64
import json
import os
import shutil
import time
from pathlib import Path

import bcrypt
from workbench import ROOT, TEST_IMAGE, loopyard, require, rows, run, write

TASK = ROOT / "crates/cli/tests/harbor/separate"

# This is in the private engine's own network, where the registry runs too.
HOST = "127.0.0.1:5000"


def serve(*settings: str) -> None:
    run("docker", "rm", "--force", "registry", status=None)
    variables = [word for setting in settings for word in ("--env", setting)]
    run(
        "docker",
        "run",
        "--detach",
        "--name=registry",
        "--network=host",
        "--volume=stored:/stored",
        *variables,
        "registry",
    )
    for _ in range(100):
        if "listening on" in run("sh", "-c", "docker logs registry 2>&1"):
            return
        time.sleep(0.1)
    require(False, "the registry starts")


write(
    {
        "image/Dockerfile": f'FROM {TEST_IMAGE}\nCOPY . /\nCMD ["/docker-registry", "serve", "/config.yml"]\n',
        "image/config.yml": f"version: 0.1\nstorage: {{filesystem: {{rootdirectory: /stored}}}}\nhttp: {{addr: '{HOST}'}}\n",
        "image/passwords": f"builder:{bcrypt.hashpw(b'opens', bcrypt.gensalt()).decode()}\n",
        "pulls.toml": f"tasks = ['{TASK}']\nregistry = '{HOST}/evals'\n[[arms]]\nloop = 'reference'\n",
    }
)
shutil.copy(str(shutil.which("docker-registry")), "image")
run("docker", "build", "--tag=registry", "image")
serve("REGISTRY_AUTH_HTPASSWD_PATH=/passwords", "REGISTRY_AUTH_HTPASSWD_REALM=test")

push = ("task", "build", TASK, "--push", f"{HOST}/evals", "--json")
refused = json.loads(loopyard(*push, status=1))
require(
    all("auth" in image["error"] for image in refused), "with no login, the push fails and says why", refused
)

login = {"auths": {HOST: {"auth": base64.b64encode(b"builder:opens").decode()}}}
Path(os.environ["DOCKER_CONFIG"], "config.json").write_text(json.dumps(login))
images = json.loads(loopyard(*push))
require(
    len(images) == 2 and all(image["cached"] for image in images),
    "with one, both images are pushed, and not built again",
    images,
)

serve()
names = [image["image"] for image in images]
run("docker", "rmi", *names, *(name.rpartition("/")[2] for name in names))
loopyard("run", "pulls.toml")
present = run("docker", "images", "--format={{.Repository}}:{{.Tag}}").split()
require(rows("pulls")[0]["success"], "a sweep with `registry` passes")
require(
    sorted(name for name in present if "loopyard-task" in name) == sorted(names),
    "it pulled both, and built none",
    present,
)
