!     mpif.h in fixed form, or with MODULE the module mpi: the common
!     blocks, and the routines that are older than mpi_f08.
#include "checks.F90"

      program classic
      use checks
#ifdef MODULE
      use mpi
      implicit none
#else
      implicit none
      include 'mpif.h'
#endif
      integer me, ranks, e, total, key, copy, value, graph, sizes(3)
      integer status(MPI_STATUS_SIZE), places(2), pair, extent
      integer(kind=MPI_ADDRESS_KIND) wide
      real(kind=8) table(2, 3)
      logical flag, periods(1)
      character(len=MPI_MAX_LIBRARY_VERSION_STRING) version

      call MPI_Init(e)
      call MPI_Comm_rank(MPI_COMM_WORLD, me, e)
      call PMPI_Comm_size(MPI_COMM_WORLD, ranks, e)
      call MPI_Get_library_version(version, value, e)
      call check(version(:5) == 'Canel', version(:40))
      call check(value == len_trim(version), 'its length')

      total = me + 1
      call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM,
     &     MPI_COMM_WORLD, e)
      call check(total == ranks*(ranks + 1)/2, 'MPI_IN_PLACE')
      table = me
      call MPI_Sendrecv_replace(table, 6, MPI_DOUBLE_PRECISION,
     &     mod(me + 1, ranks), 7, MPI_ANY_SOURCE, 7, MPI_COMM_WORLD,
     &     status, e)
      call check(all(nint(table) == status(MPI_SOURCE)), 'a status')
      call MPI_Sendrecv_replace(total, 1, MPI_INTEGER, me, 7, me, 7,
     &     MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
      call check(all(MPI_STATUS_IGNORE == 0), 'MPI_STATUS_IGNORE')

      call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [me],
     &     MPI_UNWEIGHTED, 1, [me], MPI_UNWEIGHTED, MPI_INFO_NULL,
     &     .false., graph, e)
      call MPI_Dist_graph_neighbors_count(graph, total, value, flag, e)
      call check(.not. flag, 'MPI_UNWEIGHTED')
      call MPI_Cart_create(MPI_COMM_WORLD, 1, [ranks], [.true.],
     &     .false., graph, e)
      call MPI_Cart_get(graph, 1, sizes, periods, places, e)
      call check(periods(1) .eqv. .true., 'logicals')

      call MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, key, 0, e)
      call MPI_Attr_put(MPI_COMM_WORLD, key, -5, e)
      call MPI_Comm_dup(MPI_COMM_WORLD, copy, e)
      call MPI_Attr_get(copy, key, value, flag, e)
      call MPI_Comm_get_attr(copy, key, wide, flag, e)
      call check(value == -5 .and. wide == -5, 'an old attribute')

      call MPI_Address(sizes(1), places(1), e)
      call MPI_Address(sizes(3), places(2), e)
      call MPI_Type_hindexed(2, [1, 1], places - places(1), MPI_INTEGER,
     &     pair, e)
      call MPI_Type_extent(pair, extent, e)
      call check(extent == 12, 'addresses in default integers')

      sizes = -1
      call MPI_Buffer_attach(sizes, 12, e)
      call MPI_Buffer_detach(sizes, total, e)
      call check(total == 12 .and. all(sizes == -1), 'detaching')
#ifndef PREBUILT
      call MPI_Sizeof(table, total, e)
      call check(total == 8 .and. e == MPI_SUCCESS, 'MPI_Sizeof')
#endif
      call check(abs(MPI_Wtick() - 0.5) < 0.5, 'a function')
      call MPI_Finalize(e)
      print '(a)', 'passed'
      end
