/* The table through which rmpi uses a btl or a coll in a shared library.
 *
 * The library exports rmpi_component() and links to nothing of rmpi's. It is never unloaded. No function of a component
 * blocks or calls MPI. One that returns int reports a failure with `return host->fail("the cause");`. */
#ifndef RMPI_COMPONENT_H
#define RMPI_COMPONENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* It changes with any change to this file's structures or their meaning. rmpi loads only its own version. */
#define RMPI_COMPONENT_VERSION 1

/* What a component is opened with. It lasts as long as the process. */
struct rmpi_host {
    /* The value of each parameter, in the table's order. Numbers are decimal, and a bool is "true" or "false". */
    const char *const *values;
    /* Copies the cause of a failure, and returns -1. */
    int (*fail)(const char *cause);
};

/* ---- Transports ---- */

/* It lasts as long as the process. */
struct rmpi_job {
    uint32_t rank, size;
    /* A process opens a transport once for each of its lanes. Frames pass between lanes of the same number. */
    uint32_t lane;
    /* The node of each rank. */
    const uint32_t *node_of;
    /* Random bytes that only the job's ranks know. */
    uint8_t secret[16];
    void *context;
    /* In open: makes this lane's card, such as its address, known to all ranks. Returns 0 or -1. */
    int (*publish)(void *context, const void *card, size_t len);
    /* After open: copies as much of a peer's card as fits. Returns its length, which is 0 if there is none, or -1. */
    ptrdiff_t (*lookup)(void *context, uint32_t peer, void *card, size_t room);
};

/* The same at both ends. */
struct rmpi_limits {
    /* The longest body of a frame; at least 256. */
    size_t max_body;
    /* The longest message that is worth sending before its receive is posted. */
    size_t eager;
};

/* Carried unchanged. */
struct rmpi_header {
    uint64_t words[2];
    uint8_t kind;
};

/* It lasts for one call of send. */
struct rmpi_body {
    size_t len;
    /* The bytes, or NULL if they do not lie in one piece. */
    const void *bytes;
    const void *context;
    /* Writes the bytes to `to`, wherever they lie. */
    void (*pack)(const void *context, void *to);
};

/* It lasts for one call of poll. */
struct rmpi_sink {
    void *context;
    void (*frame)(void *context, uint32_t from, const struct rmpi_header *header, const void *body, size_t len);
    /* Ends a transfer that was RMPI_COPIED_LATER. `failure` is NULL if all went well. */
    void (*copied)(void *context, uint64_t token, const char *failure);
};

struct rmpi_region {
    /* What a peer needs to reach the memory. */
    uint64_t key[3];
    /* The transport's own name for it. */
    uint64_t handle;
};

struct rmpi_transfer {
    void *local;
    uint64_t key[3];
    /* The bytes within the peer's region. */
    size_t offset, len;
    uint64_t token;
    /* Whether the bytes go to the peer. Once they have, it sees them before any later frame. */
    bool writes;
};

/* The frame will arrive; it will arrive sooner after a flush; there is no room until after a poll. */
enum { RMPI_POST_DONE, RMPI_POST_HELD, RMPI_POST_RETRY };
/* There is work now; the descriptor will become readable; poll again shortly. */
enum { RMPI_WAKE_NOW, RMPI_WAKE_READABLE, RMPI_WAKE_TIMER };
/* The transfer has ended; the sink will be told; the data must go in frames. */
enum { RMPI_COPIED_NOW, RMPI_COPIED_LATER, RMPI_COPIED_REFUSED };

/* Moves frames reliably, and in order for each peer. Any thread may call it, but only one at a time for one `self`.
 * A failure ends the job. */
struct rmpi_btl {
    int (*open)(const struct rmpi_host *host, const struct rmpi_job *job, void **self);
    void (*close)(void *self);
    /* Called once all ranks have opened. Returns 1 and sets the limits if it serves `peer`, else 0. Both ends agree. */
    int (*reaches)(void *self, uint32_t peer, struct rmpi_limits *limits);
    /* Returns an RMPI_POST. Unless it is `urgent`, the frame may be held back until the next flush or poll. */
    int (*send)(void *self, uint32_t to, const struct rmpi_header *header, const struct rmpi_body *body, bool urgent);
    /* Sends what was held back and gives arrivals to the sink. Returns 1 if anything happened, else 0. */
    int (*poll)(void *self, const struct rmpi_sink *sink);
    /* Returns an RMPI_WAKE, just before the process sleeps. */
    int (*prepare_sleep)(void *self, int *descriptor);

    /* These two may be NULL if nothing is ever held back. */
    int (*flush)(void *self);
    /* Whether something that a peer may wait for moves only if this process polls again. */
    bool (*needs_poll)(void *self);

    /* These four copy straight between two processes' memory. Give all of them or none. */
    /* Lets `peer` read the memory, or write it. False means that the data must go in frames. */
    bool (*expose)(void *self, uint32_t peer, void *base, size_t len, bool writable, struct rmpi_region *region);
    void (*withdraw)(void *self, uint32_t peer, const struct rmpi_region *region);
    /* How many of a message's first bytes the receiver should read while the sender writes the rest. 0 means frames. */
    size_t (*route)(void *self, uint32_t peer, const uint64_t key[3], void *local, size_t len);
    /* Returns an RMPI_COPIED. */
    int (*copy)(void *self, uint32_t peer, const struct rmpi_transfer *transfer);
};

/* ---- Collectives ---- */

enum {
    RMPI_ALLGATHER,
    RMPI_ALLGATHERV,
    RMPI_ALLREDUCE,
    RMPI_ALLTOALL,
    RMPI_ALLTOALLV,
    RMPI_ALLTOALLW,
    RMPI_BARRIER,
    RMPI_BCAST,
    RMPI_EXSCAN,
    RMPI_GATHER,
    RMPI_GATHERV,
    RMPI_REDUCE,
    RMPI_REDUCE_SCATTER,
    RMPI_REDUCE_SCATTER_BLOCK,
    RMPI_SCAN,
    RMPI_SCATTER,
    RMPI_SCATTERV
};
/* Ranks start persistent calls in any order, and each other form in the same order. */
enum { RMPI_BLOCKING, RMPI_NONBLOCKING, RMPI_PERSISTENT };
enum { RMPI_CALL_DONE, RMPI_CALL_DECLINED, RMPI_CALL_WAITS };

/* Packed data: rmpi has dealt with datatypes. */
struct rmpi_block {
    void *bytes;
    size_t len;
};

/* One collective on an intracommunicator. It stays where it is until the call ends. */
struct rmpi_call {
    uint32_t function, form, rank, size, root;
    /* MPI_IN_PLACE was given, so `send` has no block, or in a scatter `recv` has none. */
    bool in_place;
    /* Of a reduction: whether operands may be combined in any order, and the bytes of the smallest one. */
    bool commutative;
    size_t unit;
    /* One block, or one for each rank where MPI has that. What does not count on this rank is absent or empty.
     * A broadcast has only `recv`. The blocks that a reduce-scatter sends are adjacent, and may overlap `recv`. */
    const struct rmpi_block *send, *recv;
    size_t send_count, recv_count;
    /* The node of each rank, or NULL if all share one. */
    const uint32_t *node_of;
    void *context;
    /* Each starts a message and returns its number, or 0 if it has ended already. Messages match in order for each
     * pair of ranks, and only within this call. One that fails ends like any other, and rmpi reports it. */
    uint64_t (*start_send)(void *context, uint32_t to, const void *bytes, size_t len);
    uint64_t (*start_recv)(void *context, uint32_t from, void *bytes, size_t len);
    /* Whether a message has ended. If so, its number is no longer valid. */
    bool (*test)(void *context, uint64_t message);
    /* Sets inout = input op inout. `len` is a multiple of `unit`. */
    void (*combine)(void *context, const void *input, void *inout, size_t len);
};

/* Any thread may call it, and several at once for different calls. */
struct rmpi_coll {
    /* Called once in a process. */
    int (*open)(const struct rmpi_host *host, void **self);
    /* Takes a call as far as it goes, and returns an RMPI_CALL. `*state` is NULL at first, and is the component's own.
     * It may decline only at first, and then on all ranks alike. It waits only for a message that it has just tested,
     * and is called again. It ends, or fails, only after all its messages have. */
    int (*advance)(void *self, const struct rmpi_call *call, void **state);
    /* The collectives to be offered, such as 1 << RMPI_BCAST. */
    uint32_t functions;
};

/* ---- The component ---- */

enum { RMPI_PARAM_TEXT, RMPI_PARAM_BOOL, RMPI_PARAM_INT };

struct rmpi_param {
    /* The name starts with btl_NAME_ or coll_NAME_. The default is written as a user would write it. */
    const char *name, *help, *default_value;
    uint32_t kind;
    /* The bounds of an RMPI_PARAM_INT. */
    int64_t min, max;
};

struct rmpi_component {
    /* RMPI_COMPONENT_VERSION. It comes first in every version. */
    uint32_t version;
    int32_t priority;
    /* A name of lower-case letters and digits, and a sentence. */
    const char *name, *about;
    const struct rmpi_param *params;
    size_t param_count;
    /* One of these, and the other NULL. */
    const struct rmpi_btl *btl;
    const struct rmpi_coll *coll;
};

/* The table lasts as long as the process. rmpirun and rmpi-info ask for it too, so this must not touch a device. */
__attribute__((visibility("default"))) const struct rmpi_component *rmpi_component(void);

#ifdef __cplusplus
}
#endif
#endif
