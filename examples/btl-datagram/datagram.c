/* An example of a loadable btl component: each frame is one Unix datagram, so it reaches the ranks of one node.
 * Linux delivers those reliably and in order. */
#include <errno.h>
#include <rmpi_component.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { LONGEST_BODY = 32 << 10, FRAMES_PER_POLL = 64 };

struct datagram {
    /* Any user of the machine can send to the socket, so a frame must show that it comes from the job. */
    uint8_t secret[16];
    uint32_t from;
    struct rmpi_header header;
    char body[LONGEST_BODY];
};
#define HEAD offsetof(struct datagram, body)

struct address {
    struct sockaddr_un name;
    socklen_t len;
};

struct lane {
    const struct rmpi_host *host;
    const struct rmpi_job *job;
    int socket;
    size_t max_body;
    /* Whether a send has found no room since the last sleep. */
    bool refused;
    struct datagram out, in;
    struct address peers[];
};

static int failure(const struct rmpi_host *host, const char *call) {
    char cause[128];
    snprintf(cause, sizeof cause, "%s: %s", call, strerror(errno));
    return host->fail(cause);
}

static void close_lane(void *self) {
    struct lane *lane = self;
    if (lane->socket >= 0) close(lane->socket);
    free(lane);
}

static int open_lane(const struct rmpi_host *host, const struct rmpi_job *job, void **self) {
    struct lane *lane = calloc(1, sizeof *lane + job->size * sizeof *lane->peers);
    if (!lane) return failure(host, "calloc");
    lane->host = host;
    lane->job = job;
    lane->max_body = strtoul(host->values[0], NULL, 10);
    lane->out.from = job->rank;
    memcpy(lane->out.secret, job->secret, sizeof job->secret);

    /* Bound without a name, the socket gets an abstract one from the kernel. */
    struct address own = {{.sun_family = AF_UNIX}, sizeof own.name};
    lane->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool bound = lane->socket >= 0 && !bind(lane->socket, (struct sockaddr *)&own.name, sizeof(sa_family_t)) &&
                 !getsockname(lane->socket, (struct sockaddr *)&own.name, &own.len);
    int status = bound ? job->publish(job->context, &own.name, own.len) : failure(host, "cannot open a socket");
    if (status < 0) close_lane(lane);
    else *self = lane;
    return status;
}

static int reaches(void *self, uint32_t peer, struct rmpi_limits *limits) {
    struct lane *lane = self;
    const struct rmpi_job *job = lane->job;
    if (job->node_of[peer] != job->node_of[job->rank]) return 0;
    ptrdiff_t len = job->lookup(job->context, peer, &lane->peers[peer].name, sizeof lane->peers[peer].name);
    if (len <= 0) return len;
    lane->peers[peer].len = len;
    *limits = (struct rmpi_limits){.max_body = lane->max_body, .eager = 2 * LONGEST_BODY};
    return 1;
}

static int send_frame(void *self, uint32_t to, const struct rmpi_header *header, const struct rmpi_body *body,
                      bool urgent) {
    struct lane *lane = self;
    const struct address *peer = &lane->peers[to];
    (void)urgent;
    lane->out.header = *header;
    body->pack(body->context, lane->out.body);
    if (sendto(lane->socket, &lane->out, HEAD + body->len, 0, (struct sockaddr *)&peer->name, peer->len) >= 0)
        return RMPI_POST_DONE;
    /* The peer has ended. If that is a failure, the launcher says so. */
    if (errno == ECONNREFUSED) return RMPI_POST_DONE;
    if (errno != EAGAIN) return failure(lane->host, "sendto");
    lane->refused = true;
    return RMPI_POST_RETRY;
}

static int poll_lane(void *self, const struct rmpi_sink *sink) {
    struct lane *lane = self;
    struct datagram *in = &lane->in;
    for (int frames = 0; frames < FRAMES_PER_POLL; frames++) {
        ssize_t len = recv(lane->socket, in, sizeof *in, 0);
        if (len < 0) return errno == EAGAIN ? frames > 0 : failure(lane->host, "recv");
        if ((size_t)len >= HEAD && !memcmp(in->secret, lane->job->secret, sizeof in->secret))
            sink->frame(sink->context, in->from, &in->header, in->body, len - HEAD);
    }
    return 1;
}

static int prepare_sleep(void *self, int *descriptor) {
    struct lane *lane = self;
    /* Nothing tells when a peer has room again. */
    bool refused = lane->refused;
    lane->refused = false;
    *descriptor = lane->socket;
    return refused ? RMPI_WAKE_TIMER : RMPI_WAKE_READABLE;
}

const struct rmpi_component *rmpi_component(void) {
    static const struct rmpi_btl btl = {
        .open = open_lane,
        .close = close_lane,
        .reaches = reaches,
        .send = send_frame,
        .poll = poll_lane,
        .prepare_sleep = prepare_sleep,
    };
    static const struct rmpi_param params[] = {
        {"btl_datagram_max_body", "The most bytes of a message in one datagram.", "32k", RMPI_PARAM_INT, 256, LONGEST_BODY},
    };
    static const struct rmpi_component component = {
        .version = RMPI_COMPONENT_VERSION,
        .priority = 50,
        .name = "datagram",
        .about = "Unix datagrams, between the ranks of one node.",
        .params = params,
        .param_count = sizeof params / sizeof *params,
        .btl = &btl,
    };
    return &component;
}
