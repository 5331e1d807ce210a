/* Linked into every test: refuses to run on any MPI library but the one under test. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((constructor)) static void check_library(void) {
    const char *expected = getenv("RMPI_SUITE_LIBRARY");
    char loaded[PATH_MAX] = "";
    Dl_info symbol;
    if (!expected) return;
    if (dladdr((void *)PMPI_Get_version, &symbol) && realpath(symbol.dli_fname, loaded) && !strcmp(loaded, expected))
        return;
    fprintf(stderr, "wrong MPI library: '%s', not '%s'\n", loaded, expected);
    exit(1);
}
