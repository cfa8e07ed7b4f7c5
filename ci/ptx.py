"""Compiles the kernels to PTX, compares or updates the committed copy, and assembles it. Run by ci/ptx."""

import argparse
import ctypes
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SOURCES = [
    "gpu/kernels/kernels.c",
    "gpu/kernels/reductions.c",
    "examples/src/stencil/kernel.cu",
    "tools/src/check/restride.cu",
]
NVIDIA = Path(sysconfig.get_paths()["purelib"]) / "nvidia"

# NVRTC 11.8 writes PTX 7.8, which every later driver reads. A fused multiply-add would round unlike the CPU.
OPTIONS = [b"--gpu-architecture=compute_60", b"--fmad=false"]
# The emulator never runs the PTX, so it is read for these: fused operations, those that name no rounding and that
# ptxas may therefore fuse, and flushed denormals.
INEXACT = r"\bfma\.\S+|\b(add|sub|mul|mad)\.f\d+|\S+\.ftz\S*"

# ptxas 13 no longer knows the oldest of these.
ARCHITECTURES = {
    "cuda_nvcc/bin/ptxas": ["sm_60", "sm_70"],
    "cu13/bin/ptxas": ["sm_75", "sm_80", "sm_90", "sm_100", "sm_120"],
}


def compile_to_ptx(source: Path) -> str:
    """What NVRTC makes of the source. Any warning is fatal."""
    libraries = NVIDIA / "cuda_nvrtc" / "lib"
    # NVRTC opens this one by its soname, which the loader finds only if it is already loaded.
    ctypes.CDLL(str(libraries / "libnvrtc-builtins.so.11.8"))
    nvrtc = ctypes.CDLL(str(libraries / "libnvrtc.so.11.2"))
    program = ctypes.c_void_p()

    def text(what: str) -> str:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return buffer.value.decode()

    if nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.read_bytes(), source.name.encode(), 0, None, None):
        sys.exit("NVRTC does not start")
    status = nvrtc.nvrtcCompileProgram(program, len(OPTIONS), (ctypes.c_char_p * len(OPTIONS))(*OPTIONS))
    log = text("ProgramLog")
    if status or log:
        sys.exit(f"NVRTC does not compile {source.name} cleanly (status {status}):\n{log}")
    ptx = text("PTX")
    if inexact := re.search(INEXACT, ptx):
        sys.exit(f"{source.name} compiles to `{inexact[0]}`, which may round unlike the CPU")
    return ptx


def assemble(ptxas: Path, architecture: str, ptx: Path) -> None:
    """Assembles the PTX. A kernel may not use a stack: the driver stops the device to make room for one."""
    command = [str(ptxas), "-v", "--warning-as-error", f"-arch={architecture}", "-o", os.devnull, str(ptx)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    stacks = set(re.findall(r"(\d+) bytes stack frame", result.stderr))
    if result.returncode or stacks != {"0"}:
        sys.exit(f"ptxas fails, or needs a stack, for {architecture}:\n{result.stderr}")
    print(f"{architecture}: registers", *re.findall(r"Used (\d+) registers", result.stderr))


def main() -> None:
    """Runs the check."""
    parser = argparse.ArgumentParser(prog="ci/ptx", description=__doc__)
    parser.add_argument("--write", action="store_true", help="update the PTX files")
    write = parser.parse_args().write

    for source in SOURCES:
        committed = (ROOT / source).with_suffix(".ptx")
        fresh = compile_to_ptx(ROOT / source)
        if write:
            committed.write_text(fresh)
        elif committed.read_text() != fresh:
            sys.exit(f"{committed.name} is not what {source} compiles to; run ci/ptx --write")
        for ptxas, architectures in ARCHITECTURES.items():
            for architecture in architectures:
                assemble(NVIDIA / ptxas, architecture, committed)


if __name__ == "__main__":
    main()
