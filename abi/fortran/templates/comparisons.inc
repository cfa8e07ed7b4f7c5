elemental logical function @TYPE@_eq(one, other)
  type(@TYPE@), intent(in) :: one, other
  @TYPE@_eq = one%MPI_VAL == other%MPI_VAL
end function

elemental logical function @TYPE@_neq(one, other)
  type(@TYPE@), intent(in) :: one, other
  @TYPE@_neq = one%MPI_VAL /= other%MPI_VAL
end function

