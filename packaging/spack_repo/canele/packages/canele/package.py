"""The recipe for Spack 1.0 and later."""

from pathlib import Path
from types import ModuleType

from spack.package import (
    EnvironmentModifications,
    LibraryList,
    Spec,
    depends_on,
    find_libraries,
    license,
    provides,
    version,
)
from spack_repo.builtin.build_systems.makefile import MakefilePackage


class Canele(MakefilePackage):
    """A GPU-aware transport library with MPI on top. The libraries of GPUs and networks are opened at run time."""

    # The checkout that holds this file.
    git = Path(__file__).resolve().parents[5].as_uri()

    license("MIT OR Apache-2.0")

    version("main", branch="main")

    provides("mpi@:4.1")

    depends_on("c", type="build")
    depends_on("fortran", type="build")
    depends_on("rust@1.89:", type="build")

    @property
    def install_targets(self) -> list:
        # The tree records its Fortran compiler, which must not be Spack's wrapper: that works only within a build.
        return ["install", f"PREFIX={self.prefix}", f"FC={self['fortran'].fortran}"]

    def setup_build_environment(self, env: EnvironmentModifications) -> None:
        env.set("CARGO_HOME", str(Path(self.stage.path, "cargo")))

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        for variable, name in ("MPICC", "mpicc"), ("MPICXX", "mpicxx"), ("MPIF77", "mpif77"), ("MPIF90", "mpif90"):
            env.set(variable, self.wrapper(name))

    def setup_dependent_build_environment(self, env: EnvironmentModifications, dependent_spec: Spec) -> None:
        # A package has only the compilers of the languages that it depends on.
        for language in "cc", "cxx", "fc", "f77":
            compiler = getattr(dependent_spec.package.module, f"spack_{language}", None)
            if compiler:
                env.set(f"MPICH_{language.upper()}", compiler)

    def setup_dependent_package(self, module: ModuleType, dependent_spec: Spec) -> None:
        self.spec.mpicc, self.spec.mpicxx = self.wrapper("mpicc"), self.wrapper("mpicxx")
        self.spec.mpifc, self.spec.mpif77 = self.wrapper("mpifort"), self.wrapper("mpif77")

    def wrapper(self, name: str) -> str:
        return str(Path(self.prefix, "bin", name))

    @property
    def libs(self) -> LibraryList:
        return find_libraries(["libmpifort", "libmpi"], root=self.prefix.lib)
