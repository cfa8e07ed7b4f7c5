"""Who is measured, how each is started, and what the machine must be like."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
OURS = "canele"
LOOPBACK = {"FI_TCP_IFACE": "lo", "UCX_NET_DEVICES": "lo"}


@dataclass
class Contender:
    name: str
    compiler: Path
    launcher: list[str]
    env: dict[str, str]


def contenders(peers: Path, ours: Path | None, transport: str, ranks: int) -> list[Contender]:
    crowded = ranks > len(os.sched_getaffinity(0))

    def mpich(name: str, **env: str) -> Contender:
        binding = [] if crowded else ["-bind-to", "core"]
        launcher = [f"{peers}/mpich/bin/mpiexec", "-localhost", "127.0.0.1", *binding]
        return Contender(name, peers / "mpich/bin/mpicc", launcher, {"LD_LIBRARY_PATH": f"{peers}/mpich/lib", **env})

    def ompi(name: str, mca: dict[str, str], **env: str) -> Contender:
        launcher = [f"{peers}/ompi/bin/mpiexec", "--allow-run-as-root", "--oversubscribe"]
        env |= {f"OMPI_MCA_{key}": value for key, value in mca.items()}
        return Contender(name, peers / "ompi/bin/mpicc", launcher, {"LD_LIBRARY_PATH": f"{peers}/ompi/lib", **env})

    ucx = {"pml": "ucx", "pml_ucx_tls": "any", "pml_ucx_devices": "any", "btl": "self,sm"}
    mpich_ofi = mpich("mpich-ofi", MPIR_CVAR_NOLOCAL="1", MPIR_CVAR_CH4_NETMOD="ofi", FI_PROVIDER="tcp")
    intel = Contender(
        "intel",
        peers / "mpich/bin/mpicc",  # Intel MPI has MPICH's ABI
        [f"{peers}/impi/bin/mpiexec", "-localhost", "127.0.0.1"],
        {
            "LD_LIBRARY_PATH": f"{peers}/impi/lib",
            "PATH": f"{peers}/impi/bin:{os.environ['PATH']}",
            "I_MPI_FABRICS": "shm",
        },
    )
    field = {
        "shm": [
            mpich("mpich", UCX_TLS="self,sm"),
            ompi("ompi-sm", {"pml": "ob1", "btl": "self,sm"}),
            ompi("ompi-ucx", ucx, UCX_TLS="self,sm"),
            intel,
        ],
        "tcp": [
            mpich_ofi,
            ompi("ompi-tcp", {"pml": "ob1", "btl": "self,tcp", "btl_tcp_if_include": "lo", "coll": "^han"}),
            ompi("ompi-ucx", ucx, UCX_TLS="self,tcp"),
        ],
        "ofi": [mpich_ofi],
    }[transport]
    if crowded and transport == "shm":  # MPICH spins through its time slices: seconds per collective
        field = [each for each in field if each.name != "mpich"]
    if ours:
        env = {} if transport == "shm" else {"NMAD_DRIVER": transport, "FI_PROVIDER": "tcp"}
        env["CANELE_TUNING"] = os.environ.get("CANELE_TUNING", "none")  # the defaults, unless asked otherwise
        if transport == "ofi":  # the same libfabric as the peer's
            env["CANELE_OFI_LIBRARY"] = f"{peers}/mpich/lib/libfabric.so.1"
        field.append(Contender(OURS, ours / "bin/mpicc", [f"{ours}/bin/mpiexec"], env))
    return field


def install_peers() -> Path:
    installer = subprocess.run([HERE / "install-peers"], text=True, stdout=subprocess.PIPE, check=False)
    if installer.returncode:
        sys.exit("the peers could not be installed: that takes micromamba, Python's venv, conda-forge and PyPI")
    return Path(installer.stdout.strip())


def require_quiet_machine() -> None:
    def idle_seconds() -> float:
        return float(Path("/proc/uptime").read_text().split()[1])

    before = idle_seconds()
    time.sleep(0.5)
    if (idle_cores := (idle_seconds() - before) / 0.5) < 1.5:
        sys.exit(f"only {idle_cores:.1f} cores are idle: figures would be wrong up to a hundredfold; see what is running")
