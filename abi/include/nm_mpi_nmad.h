/* The native objects behind MPI's. Native messages never match MPI's receives, nor the other way round. */
#ifndef CANELE_NM_MPI_NMAD_H
#define CANELE_NM_MPI_NMAD_H

#include "mpi.h"
#include "nm_coll_interface.h"
#include "nm_sendrecv_interface.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The rank may be MPI_ANY_SOURCE, which gives NM_ANY_GATE. */
int nm_mpi_nmad_dest(nm_session_t *session, nm_gate_t *gate, MPI_Comm comm, int rank);
/* It lasts until MPI's is freed. */
nm_comm_t nm_mpi_comm(MPI_Comm comm);

/* The descriptor holds until its datatype is released, even if that is freed before. */
int nm_mpi_nmad_data_get(struct nm_data_s *data, const void *ptr, MPI_Datatype datatype, MPI_Count count);
int nm_mpi_nmad_data_release(MPI_Datatype datatype);

#ifdef __cplusplus
}
#endif
#endif
