/* The frame of a test program: write each case as a function, then list them with CASES(CASE(one), CASE(two)). */
#ifndef CHECK_H
#define CHECK_H
#define _GNU_SOURCE
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
static int rank, size;

#define CHECK(condition)                                                                       \
    do {                                                                                       \
        if (!(condition)) {                                                                    \
            fprintf(stderr, "rank %d: %s:%d: %s\n", rank, __FILE__, __LINE__, #condition);     \
            MPI_Abort(WORLD, 1);                                                               \
        }                                                                                      \
    } while (0)

static inline int class_of(int code) {
    int class;
    MPI_Error_class(code, &class);
    return class;
}

#define FAILS(class, call) CHECK(class_of(call) == (class))

/* Whether the info has this value. It frees the info. */
static inline int info_says(MPI_Info info, const char *key, const char *expected) {
    char value[64];
    int length = sizeof value, flag;
    MPI_Info_get_string(info, key, &length, value, &flag);
    MPI_Info_free(&info);
    return flag && !strcmp(value, expected);
}

typedef struct {
    const char *name;
    void (*run)(void);
} Case;

/* Runs the case that the argument names, between init and finalize. */
static inline int run_case(int argc, char **argv, const Case *cases) {
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    while (cases->name && (argc < 2 || strcmp(cases->name, argv[1]))) cases++;
    CHECK(cases->name);
    cases->run();
    return MPI_Finalize();
}

#define CASE(function) {#function, function}
#define CASES(...) \
    int main(int argc, char **argv) { return run_case(argc, argv, (const Case[]){__VA_ARGS__, {0, 0}}); }
#endif
