/* Process topologies, on six ranks and one more. */
#include "check.h"

#define EQUAL(array, ...) CHECK(!memcmp(array, (int[]){__VA_ARGS__}, sizeof(int[]){__VA_ARGS__}))

/* Replaces the communicator by a duplicate, which must have this topology. */
static void renew(MPI_Comm *comm, int kind) {
    MPI_Comm old = *comm;
    int found;
    MPI_Comm_dup(old, comm);
    MPI_Comm_free(&old);
    CHECK(!MPI_Topo_test(*comm, &found) && found == kind);
}

static void cartesian(void) {
    int dims[] = {0, 1, 0}, periods[] = {5, 0, 0}, coords[3], value, other;
    MPI_Comm grid, line;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Dims_create(6, 3, dims);
    EQUAL(dims, 3, 1, 2);
    FAILS(MPI_ERR_DIMS, MPI_Dims_create(8, 3, dims));
    FAILS(MPI_ERR_ARG, MPI_Cart_create(WORLD, 2, (int[]){3, 3}, periods, 0, &grid));
    FAILS(MPI_ERR_ARG, MPI_Cart_create(WORLD, 2, (int[]){65536, 65536}, periods, 0, &grid));
    FAILS(MPI_ERR_DIMS, MPI_Cart_create(WORLD, 2, (int[]){3, 0}, periods, 0, &grid));
    FAILS(MPI_ERR_TOPOLOGY, MPI_Cartdim_get(WORLD, &value));
    CHECK(!MPI_Topo_test(WORLD, &value) && value == MPI_UNDEFINED);
    CHECK(!MPI_Cart_map(WORLD, 3, dims, periods, &value) && value == (rank < 6 ? rank : MPI_UNDEFINED));
    MPI_Cart_create(WORLD, 3, dims, periods, 1, &grid);
    CHECK((grid == MPI_COMM_NULL) == (rank == 6));
    if (rank == 6) return;

    renew(&grid, MPI_CART);
    CHECK(!MPI_Cartdim_get(grid, &value) && value == 3);
    memset(dims, 0, sizeof dims);
    MPI_Cart_get(grid, 3, dims, periods, coords);
    EQUAL(dims, 3, 1, 2);
    EQUAL(periods, 1, 0, 0);
    EQUAL(coords, rank / 2, 0, rank % 2);
    MPI_Cart_coords(grid, 5, 3, coords);
    EQUAL(coords, 2, 0, 1);
    CHECK(!MPI_Cart_rank(grid, (int[]){-4, 0, 1}, &value) && value == 5);
    CHECK(!MPI_Cart_shift(grid, 0, -4, &value, &other) && value == (rank + 2) % 6 && other == (rank + 4) % 6);
    MPI_Cart_shift(grid, 2, 1, &value, &other);
    CHECK(rank % 2 ? value == rank - 1 && other == MPI_PROC_NULL : value == MPI_PROC_NULL && other == rank + 1);
    FAILS(MPI_ERR_ARG, MPI_Cart_rank(grid, (int[]){0, 0, 2}, &value));
    FAILS(MPI_ERR_ARG, MPI_Cart_shift(grid, 3, 1, &value, &other));
    FAILS(MPI_ERR_RANK, MPI_Cart_coords(grid, 6, 3, coords));
    FAILS(MPI_ERR_ARG, MPI_Cart_coords(grid, 0, 2, coords));

    MPI_Cart_sub(grid, (int[]){1, 0, 0}, &line);
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, coords, 1, MPI_INT, line);
    EQUAL(coords, (rank + 4) % 6, (rank + 2) % 6);
    MPI_Cart_sub(grid, (int[]){0, 0, 0}, &line);
    CHECK(!MPI_Cartdim_get(line, &value) && value == 0 && !MPI_Comm_size(line, &value) && value == 1);
}

static void graph(void) {
    int ends[] = {3, 5, 6}, edges[] = {1, 2, 1, 0, 0, 0}, found[6] = {0}, found_ends[3], value, other;
    MPI_Comm comm;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_RANK, MPI_Graph_create(WORLD, 2, ends, edges, 0, &comm));
    FAILS(MPI_ERR_ARG, MPI_Graph_create(WORLD, 2, (int[]){1, 0}, edges, 0, &comm));
    CHECK(!MPI_Graph_map(WORLD, 3, ends, edges, &value) && value == (rank < 3 ? rank : MPI_UNDEFINED));
    MPI_Graph_create(WORLD, 3, ends, edges, 0, &comm);
    CHECK((comm == MPI_COMM_NULL) == (rank >= 3));
    if (rank >= 3) return;

    renew(&comm, MPI_GRAPH);
    CHECK(!MPI_Graphdims_get(comm, &value, &other) && value == 3 && other == 6);
    CHECK(!MPI_Graph_neighbors_count(comm, 1, &value) && value == 2);
    MPI_Graph_neighbors(comm, 0, 2, found);
    EQUAL(found, 1, 2, 0);
    MPI_Graph_get(comm, 3, 6, found_ends, found);
    CHECK(!memcmp(found, edges, sizeof edges) && !memcmp(found_ends, ends, sizeof ends));
}

static void distributed(void) {
    /* Through a variable, because compilers take the constant for an array without elements. */
    int *volatile unweighted = MPI_UNWEIGHTED, *volatile empty = MPI_WEIGHTS_EMPTY;
    int in, out, weighted, sources[7], ins[7], targets[7], outs[7], next = (rank + 1) % size, last = (rank + 6) % size;
    MPI_Comm comm;
    /* Each rank names the edges from another to all higher ranks. */
    int source = (rank + 3) % size, degree = size - 1 - source;
    for (int i = 0; i < degree; i++) targets[i] = size - 1 - i, outs[i] = 10 * source + targets[i];
    MPI_Dist_graph_create(WORLD, 1, &source, &degree, targets, degree ? outs : empty, MPI_INFO_NULL, 1, &comm);
    renew(&comm, MPI_DIST_GRAPH);
    MPI_Dist_graph_neighbors_count(comm, &in, &out, &weighted);
    CHECK(in == rank && out == size - 1 - rank && weighted);
    MPI_Dist_graph_neighbors(comm, 7, sources, ins, 7, targets, outs);
    for (int i = 0; i < in; i++) CHECK(sources[i] == i && ins[i] == 10 * i + rank);
    for (int i = 0; i < out; i++) CHECK(targets[i] == rank + 1 + i && outs[i] == 10 * rank + targets[i]);

    MPI_Dist_graph_create_adjacent(WORLD, 2, (int[]){next, last}, unweighted, 2, (int[]){last, next}, unweighted,
                                   MPI_INFO_NULL, 0, &comm);
    CHECK(!MPI_Dist_graph_neighbors_count(comm, &in, &out, &weighted) && in == 2 && out == 2 && !weighted);
    MPI_Dist_graph_neighbors(comm, 2, sources, unweighted, 2, targets, unweighted);
    EQUAL(targets, last, next);
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, ins, 1, MPI_INT, comm);
    EQUAL(ins, next, last);

    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_RANK, MPI_Dist_graph_create_adjacent(WORLD, 1, &size, &rank, 0, NULL, empty, MPI_INFO_NULL, 0, &comm));
    FAILS(MPI_ERR_ARG, MPI_Dist_graph_create_adjacent(WORLD, 1, &rank, empty, 0, NULL, empty, MPI_INFO_NULL, 0, &comm));
    FAILS(MPI_ERR_ARG, MPI_Dist_graph_create(WORLD, 1, &rank, (int[]){1}, &rank, (int[]){-1}, MPI_INFO_NULL, 0, &comm));
}

CASES(CASE(cartesian), CASE(graph), CASE(distributed))
