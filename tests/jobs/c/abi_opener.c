/* Opens each argument as Python would, and says what it is. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    for (int at = 1; at < argc; at++) {
        void *library = dlopen(argv[at], RTLD_NOW);
        if (!library) puts("missing");
        else if (!dlsym(library, "RMPI_LIBRARY")) puts("other");
        else puts(dlsym(library, "ompi_mpi_comm_self") ? "openmpi" : "mpich");
    }
}
