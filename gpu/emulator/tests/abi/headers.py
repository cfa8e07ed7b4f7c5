"""Compares the emulator's headers with a vendor's: each constant, layout, symbol and signature.

    headers.py EMULATOR                   NVIDIA's, from this Python's packages (see ci/emulator-abi)
    headers.py EMULATOR RELEASE INCLUDE   AMD's of that major version, in that folder (see ci/hip)
"""

import re
import subprocess
import sys
import sysconfig
import tempfile
from dataclasses import dataclass
from pathlib import Path

OURS = Path(sys.argv[1]) / "include"


@dataclass
class Face:
    vendor: str
    theirs: list[Path]
    headers: list[str]
    options: list[str]
    text: str  # the emulator's declarations
    left_out: set[str]
    fewest: tuple[int, int]  # numbers and calls


def cuda() -> Face:
    nvidia = Path(sysconfig.get_path("purelib")) / "nvidia"
    text = "".join((OURS / name).read_text() for name in ("cuda_types.h", "cuda.h", "cuda_runtime_api.h"))
    # These came with CUDA 12.2, and bindings.py uses them.
    newer = {"maxSize", *(f"CU_MEM_LOCATION_TYPE_HOST{end}" for end in ("", "_NUMA", "_NUMA_CURRENT"))}
    # These are the emulator's own on purpose.
    own = {"struct cudaDeviceProp", "cudaGetDeviceProperties"}
    theirs = [nvidia / "cuda_runtime/include", nvidia / "cuda_nvcc/include"]
    return Face("NVIDIA", theirs, ["cuda.h", "cuda_runtime_api.h"], [], text, newer | own, (400, 150))


def hip(release: str, theirs: Path) -> Face:
    options = ["-D__HIP_PLATFORM_AMD__", f"-DCANELE_ROCM={release}"]
    headers = [name for name in ("hip/hip_runtime_api.h", "hip/hiprtc.h") if (theirs / name).exists()]
    # The conditions are decided, and the macros kept.
    command = ["cc", "-E", "-P", "-fdirectives-only", "-x", "c", "-", f"-I{OURS}", *options]
    text = subprocess.check_output(command, input=inclusions(headers), text=True)
    text = text[text.index("#define CANELE_HIP_VERSION_H") :]
    own = {"HIP_VERSION", "HIP_VERSION_MINOR", "HIP_VERSION_PATCH", "hipGetDeviceProperties"}
    return Face("AMD", [theirs], headers, options, text, own, (200, 100))


def inclusions(headers: list[str]) -> str:
    return "".join(f"#include <{name}>\n" for name in ("stddef.h", "stdint.h", "stdio.h", *headers))


def constants(text: str) -> list[str]:
    names = re.findall(r"^    (\w+) = ", text, re.MULTILINE)
    return names + re.findall(r"^#define ((?:CU|cuda|HIP_|hip)\w+) \S", text, re.MULTILINE)


def layouts(text: str, left_out: set[str]) -> list[str]:
    """The size of each structure, and the place and size of each of its fields."""
    expressions = []
    for tag, body, name in re.findall(r"^(?:typedef )?struct (\w*) ?\{(.*?)^\} ?(\w*);", text, re.DOTALL | re.MULTILINE):
        structure = name or f"struct {tag}"
        if structure in left_out:
            continue
        expressions.append(f"sizeof({structure})")
        for field in re.findall(r"(\w+)(?:\[\w+\])?[,;]", re.sub(r"\{.*?\}", "", body, flags=re.DOTALL)):
            if field not in left_out and not re.fullmatch(r"reserved\d*", field):
                expressions += [f"offsetof({structure}, {field})", f"sizeof((({structure} *)0)->{field})"]
    return expressions


def prototypes(text: str) -> dict[str, str]:
    results = r"CUresult |cudaError_t |hipError_t |hiprtcResult |int |const char \*"
    found = re.finditer(rf"^(?:{results})((?:cu|hip)\w+)\([^;]*;", text, re.MULTILINE)
    return {match[1]: re.sub(r" CANELE_OR\(\w+\)", "", match[0]) for match in found}


def run(source: str, includes: list[Path], options: list[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as directory:
        program = Path(directory) / "program"
        command = ["cc", "-x", "c", "-", "-o", str(program), *options, *(f"-I{path}" for path in includes)]
        subprocess.run(command, input=source, text=True, check=True)
        return subprocess.check_output([program], text=True).splitlines()


def compare(face: Face) -> None:
    text = re.sub(r"/\*.*?\*/", "", face.text, flags=re.DOTALL)
    numbers = [name for name in constants(text) if name not in face.left_out] + layouts(text, face.left_out)
    calls = {name: call for name, call in prototypes(text).items() if name not in face.left_out}
    # A signature that differs from the vendor's does not compile as a second declaration.
    source = inclusions(face.headers) + "\n".join(calls.values())
    source += "\n#define QUOTED(name) #name\n#define SYMBOL(name) QUOTED(name)\nint main(void) {\n"
    source += "".join(f'printf("{number} %lld\\n", (long long)({number}));\n' for number in numbers)
    source += "".join(f'puts("{call} " SYMBOL({call}));\n' for call in calls) + "}\n"

    pairs = zip(run(source, [OURS], face.options), run(source, face.theirs, face.options), strict=True)
    differences = [f"the emulator has {a}, and {face.vendor} {b}" for a, b in pairs if a != b]
    if differences:
        sys.exit("\n".join(differences))
    assert len(numbers) > face.fewest[0] and len(calls) > face.fewest[1], "the patterns no longer match the headers"
    print(f"{len(numbers)} constants, sizes and offsets and {len(calls)} signatures are {face.vendor}'s")


compare(hip(sys.argv[2], Path(sys.argv[3])) if len(sys.argv) > 2 else cuda())
