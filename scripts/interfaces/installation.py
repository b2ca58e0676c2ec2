"""A throwaway installation of the binary in $CORONER, with the simulated incident as a configured service."""

import json
import os
import re
import shutil
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

CORONER = os.environ.get("CORONER") or str(Path(__file__).resolve().parents[2] / "target/debug/coroner")
KEY = "the-admin-key"
SERVICE = "checkout-service"


def environment(folder: Path) -> dict[str, str]:
    own = {"CORONER_DATA_DIR": str(folder / "data"), "CORONER_CONFIG": str(folder / "coroner.toml")}
    others = {name: value for name, value in os.environ.items() if not name.startswith("CORONER_")}
    return others | own | {"CORONER_API_KEY": KEY, "TZ": "UTC"}


def install(folder: Path, settings: str = "") -> str:
    """Gives the commit that is to blame."""
    (folder / "coroner.toml").touch()
    command = [CORONER, "demo", "--format", "json"]
    report = json.loads(subprocess.check_output(command, env=environment(folder), stderr=subprocess.DEVNULL))
    shutil.copytree(next(folder.glob("data/demo/*")), folder, dirs_exist_ok=True)
    shutil.rmtree(folder / "data")
    (folder / "coroner.toml").write_text(f"[services.{SERVICE}]\nlogs = ['logs']\nrepo = 'repo'\n{settings}")
    return str(report["hypotheses"][0]["commit"])


@contextmanager
def serving(folder: Path) -> Iterator[str]:
    """Gives the server's URL."""
    command, said = [CORONER, "serve", "--listen", "127.0.0.1:0"], folder / "said"
    with said.open("w") as log, subprocess.Popen(command, env=environment(folder), stderr=log) as child:
        try:
            while not (found := re.search(r'"address":"(.*?)"', said.read_text())):
                if child.poll() is not None:
                    raise RuntimeError(said.read_text())
                time.sleep(0.01)
            yield f"http://{found[1]}"
        finally:
            child.kill()


def post(url: str, body: dict[str, Any]) -> Any:
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Authorization": f"Bearer {KEY}"})
    with urllib.request.urlopen(request) as response:
        return json.loads(response.read() or "null")
