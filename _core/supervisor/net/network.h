/* The simulated network: what the files of this folder share with each other.
 *
 * TCP and UDP between the run's nodes never reach the kernel. Their sockets, ports, buffers and timers are in our
 * memory, and we copy the bytes from one program to another. So they run on virtual time, repeat exactly, and can
 * fail. The descriptor that a program holds is a Unix socket that only shows readiness: see readiness.c.
 *
 * Unix sockets, and connections to allowed addresses outside the run, are the kernel's: see real.c.
 */
/* clang-format off */
#pragma once

#include "net/net.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

typedef struct Socket Socket;
typedef struct Flow Flow;
typedef struct End End;

/* An address as a program gives it. */
typedef struct { struct sockaddr_storage as; socklen_t size; } Endpoint;
/* Both families are kept in IPv6's form, IPv4 as ::ffff:a.b.c.d. */
typedef struct in6_addr Host;
typedef struct { Host host; int port; } Place;

/* The options of a socket that change how it behaves here. Each is an int, as setsockopt takes it. */
typedef struct {
    int reuses_address, reuses_port, ipv6_only;
    int send_buffer, receive_buffer; /* 0 until the program sets them */
    int keeps_alive, keepalive_idle_s, keepalive_interval_s, keepalive_probes;
    int user_timeout_ms, syn_retries;
    struct linger linger;
} Tuning;

typedef struct Option {
    int level, name;
    socklen_t size;
    struct Option *next;
    char value[];
} Option;

typedef struct Datagram {
    Place from, to;
    size_t size;
    LINK(struct Datagram) link;
    char data[];
} Datagram;

/* One port of one node, for TCP or for UDP. */
typedef struct Port {
    Node *node;
    int type, number;
    LIST(Socket) sockets;    /* those that are bound to it, linked by `at_port` */
    /* How many connections hold the port, and until when one in TIME_WAIT does. [1] is for those with SO_REUSEADDR or
     * SO_REUSEPORT, and [0] for the rest. */
    int connections[2];
    Time held_until[2];
    struct Port *next;
} Port;

/* A TCP or UDP socket, from its creation until its last descriptor is closed. */
struct Socket {
    Node *node;
    int family, type;
    Place local, remote;
    Place asked;       /* what the program bound it to, if anything. Connecting fills in the rest of `local` */
    Port *port;        /* the port that it is bound to */
    pid_t maker;       /* the process whose call of `socket` made it, or 0 */
    bool is_connecting, is_connected; /* as far as connect or accept has told the program */
    bool stops_reading, stops_writing;
    int error;         /* for the next call, or for SO_ERROR */
    Tuning tuning;
    Option *options;   /* all that the program has set */

    End *end;           /* of its TCP connection */
    bool is_over;       /* its connection has ended or failed, or it has stopped listening */
    bool saw_fin;       /* the peer had finished sending on that connection */

    bool listens;
    LIST(Socket) arrivals; /* the connections that wait for accept, linked by `arrival` */
    int waiting, backlog; /* the length of `arrivals`, and the limit that listen was given */
    uint64_t accepted; /* how many connections accept has taken */

    LIST(Datagram) datagrams;
    size_t datagram_bytes;

    /* See readiness.c */
    ino_t inode;
    int far; /* our end of the pair of Unix sockets behind its descriptor, or -1 */
    bool is_readable, is_plugged, shows_end;

    LINK(Socket) link, bucket, at_port, arrival;
};

typedef enum { SYN, SYN_ACK, ACK, DATA, PROBE, RESET, DATAGRAM, UNREACHABLE } PacketKind;

/* TCP's packets hold no bytes, only positions in the flow's streams. A FIN takes one position. */
typedef struct {
    PacketKind kind;
    uint64_t sent, received, window_end; /* the sender's `sent`, `received` and `window_offered`: see `End` */
    Datagram *datagram;
} Packet;

/* What the client has done to one direction of a flow. */
typedef struct {
    Time lost_until, delay, delay_until;
    Time last_arrival; /* no packet overtakes another */
    size_t last_record; /* the index of its latest entry in the record of traffic, from 1; 0 for none */
} Direction;

/* A TCP connection, or the datagrams between two ports. Side 0 began it, and direction n leads from side n. */
struct Flow {
    int64_t id;
    int type;
    Node *nodes[2];
    Place places[2];
    Direction directions[2];
    Time refused_until;
    bool awaits_client;
    int packets;          /* how many are on their way */
    End *ends;            /* for TCP, one for each side */
    void (*arrive)(Flow *flow, int side, Packet packet);
    LINK(Flow) link, bucket;
};

/* The bytes of one direction, in a ring. Positions count from the start of the connection. */
typedef struct { char *ring; size_t room; uint64_t read, written; } ByteStream;

/* One end of a TCP connection. It may outlive its socket, and at a listener it begins before that. */
struct End {
    Flow *flow;
    int side;
    enum { UNBORN, CONNECTING, ACCEPTING, OPEN, CLOSED } state;
    Socket *socket;
    Port *port;
    Tuning tuning;
    bool holds_port_loosely; /* it allows reuse of its port; also its index into `Port.connections` */
    bool is_orphan;          /* the program has closed its socket */
    bool closed_first, closed_cleanly;

    ByteStream out;
    bool has_fin; /* `out` has ended */
    /* Positions in `out`: how far it has been sent and acknowledged, and how far the peer's window lets it go. */
    uint64_t sent, acknowledged, window_end;
    /* Bytes that the client holds for rewriting, and that are not in `out` yet; a FIN counts as one. */
    size_t relayed;
    /* With `relays`, its output goes through the client (relay.c). With `owes_reset`, it sends a reset once `relayed`
     * is 0. */
    bool relays, owes_reset;
    bool is_copy; /* it sends a duplicate of a request, has no socket, and discards the answer: see `tcp_send_copy` */

    /* Positions in the peer's `out`: how far it has arrived, and how far this end has said that it may go. */
    uint64_t received, window_offered;
    size_t receive_buffer;
    bool got_fin;
    uint64_t accepts_seen; /* see `syn_arrives` */

    /* See timers.c */
    Deadline timer;
    enum { NO_TIMER, RETRANSMIT, PERSIST, KEEPALIVE } timer_kind;
    Time due, timeout, trying_since, last_heard; /* `timeout` is the current wait between tries */
    int tries, unanswered; /* timeouts in a row; and probes since the peer was last heard */
    bool probed_tail; /* the tail loss probe has been sent */
};

/* addresses.c */
/* Where an address leads: to a socket or node of the run; to an allowed address outside; to a local address that
 * nothing serves; or to an outside address that is not allowed. */
typedef enum { TO_THE_RUN, TO_OUTSIDE, TO_NOBODY, FORBIDDEN } Route;
void addresses_configure(char **allowed);
Host host_from_ipv4(uint32_t address);
bool hosts_equal(Host a, Host b);
bool host_is_ipv4(Host host);
bool host_is_any(Host host);
bool host_is_local(Host host);
Node *host_node(Host host);
bool endpoint_peek(Thread *t, Address from, socklen_t size, Endpoint *endpoint);
int endpoint_give(Thread *t, const Endpoint *endpoint, Address to, Address size_at);
bool endpoint_is_internet(const Endpoint *endpoint);
Place endpoint_place(const Endpoint *endpoint);
Endpoint place_endpoint(Place place, int family);
void endpoint_format(const Endpoint *endpoint, char text[PATH_MAX]);
bool address_is_allowed(const char *text, bool has_port);
bool address_is_allowed_file(const struct stat *file);
bool addresses_allow_all(void);
int address_refuse(Thread *t, const Endpoint *to, Route route, bool sends_nothing);

/* unix.c */
bool unix_is_path(const Endpoint *endpoint);
void unix_claim_name(Endpoint *endpoint);
int unix_route(Thread *t, Endpoint *to);
bool unix_names_are_translated(void);
void unix_as_seen(Endpoint *real);

/* real.c. Those that return a HandlerResult close the borrowed descriptor. */
HandlerResult real_bind(Thread *t, const Borrowed *file);
HandlerResult real_listen(Thread *t, const Borrowed *file);
HandlerResult real_connect(Thread *t, const Borrowed *file);
HandlerResult real_accept(Thread *t, const Borrowed *file);
HandlerResult real_name(Thread *t, const Borrowed *file);
HandlerResult real_read(Thread *t, const Borrowed *file);
HandlerResult real_write(Thread *t, const Borrowed *file);

/* replace.c */
int descriptor_replace(Thread *t, Borrowed *file, int family, int type);
int socket_go_outside(Thread *t, Socket *socket, Borrowed *file);

/* readiness.c. `near` is the program's own descriptor, or NULL when it is in no call on this socket. */
void readiness_start(void (*on_close)(Socket *socket));
void readiness_attach(Socket *socket, const Borrowed *near);
void readiness_forget(Socket *socket);
Socket *socket_of(const Borrowed *file);
typedef struct { bool has_input, has_room, is_at_end, is_hung_up, has_error; } Readiness;
void readiness_show(Socket *socket, Readiness state, const Borrowed *near);
void readiness_announce(Socket *socket);

/* ports.c */
enum { FIRST_PORT = 32768, LAST_PORT = 60999 }; /* the ephemeral ports, as in Linux */
typedef LIST(Socket) Sockets;
extern Sockets all_sockets; /* linked by `link` */
Socket *socket_add(Node *node, int family, int type);
void socket_remove(Socket *socket);
int socket_take_error(Socket *socket, const Borrowed *near);
int port_bind(Socket *socket, Place asked);
void port_unbind(Socket *socket);
bool port_is_contested(const Socket *socket);
void ports_clear(Node *node);
Socket *port_receiver(Node *node, int type, Place from, Place to, bool is_lenient);
bool nodes_share_loopback(const Node *a, const Node *b);
int port_route(Socket *socket, Place *to, Host *source, Node **node);

/* options.c */
extern const Tuning default_tuning;
void options_inherit(Socket *socket, const Socket *listener);
void options_apply(const Socket *socket, const Borrowed *file, bool is_real);

/* flows.c */
typedef LIST(Flow) Flows;
extern Flows all_flows; /* linked by `link` */
void flows_configure(bool asks, bool records);
Flow *flow_open(int type, Node *from, Node *to, Place source, Place target, void (*arrive)(Flow *, int, Packet));
void flow_announce(Flow *flow);
Flow *flow_find(int64_t id);
void flow_remove(Flow *flow);
bool flow_is_sound(const Flow *flow);
Time flow_round_trip(const Flow *flow);
void flow_send(Flow *flow, int side, Packet packet, size_t new_bytes);
void flow_deliver_later(Flow *flow, int to, Packet packet, Time when);
void flows_deliver(void);

/* stream.c */
int stream_reserve(ByteStream *stream, size_t size, struct iovec parts[2]);
int stream_parts(const ByteStream *stream, uint64_t from, size_t size, struct iovec parts[2]);
void stream_append(ByteStream *stream, const char *data, size_t size);

/* tcp.c */
End *end_peer(const End *end);
void tcp_connect(Socket *socket, Node *node);
void tcp_send_copy(const Flow *original, const char *data, size_t size);
void tcp_show(Socket *socket, const Borrowed *near);
size_t tcp_unread(const End *end);
size_t tcp_room(const End *end);
void tcp_send(End *end, PacketKind kind);
void tcp_transmit(End *end);
void tcp_note_read(End *end, size_t size);
void tcp_finish_sending(End *end);
void tcp_abort(End *end, int error);
void tcp_fail(End *end, int error);
void tcp_take_reset(End *end);
void tcp_stop_listening(Socket *socket);
void tcp_close(Socket *socket);
void tcp_let_go(Socket *socket);
void tcp_collect(Flow *flow);

/* timers.c */
void tcp_timer_update(End *end);
void tcp_timer_note_progress(End *end);
void tcp_timers_catch_up(Flow *flow);
bool tcp_is_in_recovery(const End *end);

/* udp.c */
enum { LARGEST_DATAGRAM = 65507 };
void udp_send(Socket *socket, Node *node, Datagram *datagram);
void udp_drop_first(Socket *socket);
void udp_show(Socket *socket, const Borrowed *near);

/* relay.c */
void relay_take(End *end, const char *data, size_t size);

/* sockets.c */
int socket_aim(Thread *t, Socket *socket, const Endpoint *endpoint, Place *to, Host *source, Node **node);
void socket_show(Socket *socket, const Borrowed *near);
HandlerResult socket_finish(Thread *t, Socket *socket, const Borrowed *near, long result);
HandlerResult socket_wait(Thread *t, Socket *socket, const Borrowed *near, short events);
void socket_closed(Socket *socket);

/* tables.c */
int tcp_state_of(const Socket *socket);
void tables_show(Bytes *out, Node *node, const char *name);
