/* What gfortran makes of MPICH's modules, and of ours. A generated file. */

static int equal(const int *one, const int *other) { return *one == *other; }
static int unequal(const int *one, const int *other) { return *one != *other; }

#define ALIAS(name, function) int name(const int *, const int *) __attribute__((alias(#function)));
#define BOTH(start, end) ALIAS(start##eq##end, equal) ALIAS(start##neq##end, unequal)
#define COMPARISONS(type, noun) \
    BOTH(__mpi_constants_MOD_##noun, ) \
    BOTH(__mpi_f08_types_MOD_##type##_, ) \
    BOTH(__mpi_f08_types_MOD_##type##_f08_, _f) \
    BOTH(__mpi_f08_types_MOD_##type##_f_, _f08)
#define HANDLE(name, value) const int __mpi_f08_compile_constants_MOD_##name = value;

extern char mpi_f08_gfortran_11_ __attribute__((weak)), mpi_f08_gfortran_12_ __attribute__((weak)),
    mpi_f08_gfortran_13_ __attribute__((weak));

/* That of the gfortran that built the program, from 11 or earlier to 13 or later; 0 if it is not known. */
int canele_gfortran_version(void) {
    return &mpi_f08_gfortran_13_ ? 13 : &mpi_f08_gfortran_11_ ? 11 : &mpi_f08_gfortran_12_ ? 12 : 0;
}

@C_COMPARISONS@

@C_HANDLES@
