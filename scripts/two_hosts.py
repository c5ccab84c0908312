"""Check the demo across two hosts, made from network namespaces on this one.

    sudo .venv/bin/python scripts/two_hosts.py [MPIEXEC]

It needs Linux, root, and the commands `ip` and `unshare`. The namespaces are joined to each other and to
nothing else, and are removed at the end.
"""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

TOOLS = Path(sys.executable).parent
DEMO = [str(TOOLS / "cmsim"), "train", "digits", "--json"]
ADDRESSES = ("192.0.2.1", "192.0.2.2")  # set aside for examples by RFC 5737
PREFIX = f"cmsim-{os.getpid()}-"
LINK = "link0"
SECONDS_TO_END = 10

# Stands in for ssh: skips the options, and runs the command on the host with that address.
REMOTE_SHELL = f"""#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
host=$1; shift
exec ip netns exec {PREFIX}$host unshare --uts sh -c "hostname host-${{host##*.}}; $*"
"""
FAILING = """
import os, sys, time
import cm_sim as cm
if cm.world().rank == 1:
    print(time.time(), flush=True)
    {how}
cm.world().any(False)
"""


def ip(*arguments: str) -> str:
    return subprocess.run(["ip", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def remove(namespace: str) -> None:
    for process in ip("netns", "pids", namespace).split():
        subprocess.run(["kill", "-KILL", process], capture_output=True)
    ip("netns", "delete", namespace)


@contextmanager
def two_hosts() -> Iterator[list[str]]:
    first, second = names = [PREFIX + address for address in ADDRESSES]
    with ExitStack() as stack:
        for name in names:
            ip("netns", "add", name)
            stack.callback(remove, name)
        ip("-n", first, "link", "add", LINK, "type", "veth", "peer", "name", LINK, "netns", second)
        for name, address in zip(names, ADDRESSES, strict=True):
            ip("-n", name, "address", "add", f"{address}/24", "dev", LINK)
            ip("-n", name, "link", "set", LINK, "up")
            ip("-n", name, "link", "set", "lo", "up")
        while not all("state UP" in ip("-n", name, "link", "show", LINK) for name in names):
            time.sleep(0.05)
        yield names


def bytes_sent(namespace: str) -> int:
    (link,) = json.loads(ip("-n", namespace, "-json", "-stats", "link", "show", LINK))
    return link["stats64"]["tx"]["bytes"]


def launcher(mpiexec: str, shell: Path) -> list[str]:
    """One rank on each host, told to use TCP: both libraries can find shared memory between namespaces."""
    hosts = ",".join(ADDRESSES)
    if "HYDRA" in subprocess.run([mpiexec, "--version"], capture_output=True, text=True).stdout:
        options = ["-launcher", "ssh", "-launcher-exec", str(shell), "-iface", LINK, "-hosts", hosts]
        return [
            mpiexec,
            *options,
            "-genv",
            "UCX_TLS",
            "tcp,self",
            "-genv",
            "UCX_NET_DEVICES",
            LINK,
            "-n",
            "2",
        ]
    options = ["--mca", "plm_rsh_agent", str(shell), "--mca", "pml", "ob1", "--mca", "btl", "tcp,self"]
    return [mpiexec, "--allow-run-as-root", "--bind-to", "none", *options, "--host", hosts, "-n", "2"]


def run(command: list[str], check: bool = True) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)
    if check and done.returncode:
        sys.exit(done.stdout + done.stderr)
    return done


def checks(mpiexec: str) -> Iterator[tuple[bool, str]]:
    alone = json.loads(run(DEMO).stdout)
    with tempfile.TemporaryDirectory() as folder, two_hosts() as hosts:
        shell = Path(folder, "remote-shell")
        shell.write_text(REMOTE_SHELL)
        shell.chmod(0o700)
        launch = ["ip", "netns", "exec", hosts[0], *launcher(mpiexec, shell)]
        spread = json.loads(run([*launch, *DEMO]).stdout)
        digest, payload = spread["weights_sha256"], spread["measured"]["mpi_bytes"]
        crossed = sum(map(bytes_sent, hosts))
        yield digest == alone["weights_sha256"], f"the same weights as one process: {digest}"
        yield spread["modelled"] == alone["modelled"], "the same modelled costs"
        yield crossed >= payload > 0, f"the ranks sent {payload:,} bytes, and the link carried {crossed:,}"
        for how in ("1 / 0", "sys.exit(0)", "os._exit(0)", "os.kill(os.getpid(), 9)"):
            done = run([*launch, sys.executable, "-c", FAILING.format(how=how)], check=False)
            seconds = time.time() - float(done.stdout.split()[0])
            text = f"{how} on the second host ends the job in {seconds:.1f} s, status {done.returncode}"
            yield done.returncode != 0 and seconds < SECONDS_TO_END, text


if __name__ == "__main__":
    if os.geteuid():
        sys.exit("making network namespaces needs root")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that they are removed then too
    failures = 0
    for passed, text in checks(sys.argv[1] if sys.argv[1:] else str(TOOLS / "mpiexec")):
        print("ok    " if passed else "FAILED", text, flush=True)
        failures += not passed
    sys.exit(1 if failures else 0)
