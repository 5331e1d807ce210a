/* The C half of module.f90. */
#include <mpi.h>

static int barriers;

int MPI_Barrier(MPI_Comm comm) {
    barriers++;
    return PMPI_Barrier(comm);
}

int barriers_seen(void) { return barriers; }

/* C gets the address of what Fortran has set. */
MPI_Aint read_attribute(int comm, int key) {
    MPI_Aint *value;
    int flag;
    MPI_Comm_get_attr(MPI_Comm_fromint(comm), key, &value, &flag);
    return flag ? *value : -1;
}
