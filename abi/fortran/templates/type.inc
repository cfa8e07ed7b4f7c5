type, bind(C) :: @TYPE@
  integer(c_int) :: MPI_VAL
end type
interface operator(==)
  module procedure @TYPE@_eq
end interface
interface operator(/=)
  module procedure @TYPE@_neq
end interface
private :: @TYPE@_eq, @TYPE@_neq

