"""Compares the emulator's headers with NVIDIA's: each constant, layout, symbol and signature.

Run by ci/emulator-abi, with the emulator's directory as its argument.
"""

import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

OURS = Path(sys.argv[1]) / "include"
NVIDIA = Path(sysconfig.get_path("purelib")) / "nvidia"
THEIRS = [NVIDIA / "cuda_runtime/include", NVIDIA / "cuda_nvcc/include"]
PRELUDE = "#include <cuda.h>\n#include <cuda_runtime_api.h>\n#include <stddef.h>\n#include <stdio.h>\n"

# These came with CUDA 12.2, and bindings.py uses them.
NEWER = {
    "CU_MEM_LOCATION_TYPE_HOST",
    "CU_MEM_LOCATION_TYPE_HOST_NUMA",
    "CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT",
    "maxSize",
}
# These are the emulator's own on purpose.
OWN = {"struct cudaDeviceProp", "cudaGetDeviceProperties"}


def declarations() -> str:
    text = "".join((OURS / name).read_text() for name in ("cuda_types.h", "cuda.h", "cuda_runtime_api.h"))
    return re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)


def constants(text: str) -> list[str]:
    names = re.findall(r"^    (\w+) = ", text, re.MULTILINE)
    names += re.findall(r"^#define (CU\w+|cuda\w+) \S", text, re.MULTILINE)
    return [name for name in names if name not in NEWER | OWN]


def layouts(text: str) -> list[str]:
    """The size of each structure, and the place and size of each of its fields."""
    expressions = []
    for tag, body, name in re.findall(r"^(?:typedef )?struct (\w*) ?\{(.*?)^\} ?(\w*);", text, re.DOTALL | re.MULTILINE):
        structure = name or f"struct {tag}"
        if structure in OWN:
            continue
        expressions.append(f"sizeof({structure})")
        for field in re.findall(r"(\w+)(?:\[\d+\])?[,;]", re.sub(r"\{.*?\}", "", body, flags=re.DOTALL)):
            if field not in NEWER and field != "reserved":
                expressions += [f"offsetof({structure}, {field})", f"sizeof((({structure} *)0)->{field})"]
    return expressions


def prototypes(text: str) -> dict[str, str]:
    found = re.finditer(r"^(?:CUresult |cudaError_t |const char \*)(cu\w+)\([^;]*;", text, re.MULTILINE)
    return {match[1]: re.sub(r" CANELE_OR\(\w+\)", "", match[0]) for match in found if match[1] not in OWN}


def run(source: str, includes: list[Path]) -> list[str]:
    with tempfile.TemporaryDirectory() as directory:
        program = Path(directory) / "program"
        command = ["cc", "-x", "c", "-", "-o", str(program), *(f"-I{path}" for path in includes)]
        subprocess.run(command, input=source, text=True, check=True)
        return subprocess.check_output([program], text=True).splitlines()


def main() -> None:
    text = declarations()
    numbers, calls = constants(text) + layouts(text), prototypes(text)
    # A signature that differs from NVIDIA's does not compile as a second declaration.
    source = PRELUDE + "\n".join(calls.values())
    source += "\n#define QUOTED(name) #name\n#define SYMBOL(name) QUOTED(name)\nint main(void) {\n"
    source += "".join(f'printf("{number} %lld\\n", (long long)({number}));\n' for number in numbers)
    source += "".join(f'puts("{call} " SYMBOL({call}));\n' for call in calls) + "}\n"

    ours, theirs = run(source, [OURS]), run(source, THEIRS)
    differences = [f"the emulator has {a}, and NVIDIA {b}" for a, b in zip(ours, theirs, strict=True) if a != b]
    if differences:
        sys.exit("\n".join(differences))
    assert len(numbers) > 400 and len(calls) > 150, "the patterns no longer match the headers"
    print(f"{len(numbers)} constants, sizes and offsets and {len(calls)} signatures are NVIDIA's")


main()
