/* The _c forms of the collectives. */
#include "check.h"

#define LARGE
#define WIDTH(function) function##_c
typedef MPI_Count Count;
typedef MPI_Aint Displacement;
#include "coll.c"

CASES(CASE(every_form), CASE(neighbours))
