/* The names of Unix sockets: keeps the run's own private, and guards those outside it. */
#include "net/network.h"

#include <sys/un.h>

static const char *path_of(const Endpoint *endpoint) { return ((const struct sockaddr_un *)&endpoint->as)->sun_path; }

static int path_size(const Endpoint *endpoint) {
    return (int)endpoint->size - (int)offsetof(struct sockaddr_un, sun_path);
}

static bool has_name(const Endpoint *endpoint) {
    return endpoint->as.ss_family == AF_UNIX && path_size(endpoint) > 0 && endpoint->size <= sizeof(struct sockaddr_un);
}

bool unix_is_path(const Endpoint *endpoint) { return has_name(endpoint) && *path_of(endpoint); }

static void set_path(Endpoint *endpoint, const char *path) {
    struct sockaddr_un *address = (struct sockaddr_un *)&endpoint->as;
    memcpy(address->sun_path, path, strlen(path) + 1); /* an Endpoint has room for the zero after the longest */
    endpoint->size = MIN(offsetof(struct sockaddr_un, sun_path) + strlen(path) + 1, sizeof *address);
}

/* Without a network namespace, this suffix keeps the run's abstract names apart from all others. */
static const char *suffix(void) {
    static char text[32];
    if (!*text && !isolation.private_network) snprintf(text, sizeof text, "@chaos-sim-%d", isolation.outer_pid);
    return text;
}

/* Makes an abstract name private to the run. */
void unix_claim_name(Endpoint *endpoint) {
    size_t extra = strlen(suffix());
    if (!has_name(endpoint)) return;
    endpoint->size = MIN(endpoint->size, sizeof(struct sockaddr_un) - extra);
    memcpy((char *)&endpoint->as + endpoint->size, suffix(), extra);
    endpoint->size += extra;
}

static bool is_under_any(const char *path, const char *const *starts) {
    if (starts_with(path, "/var/run/")) path += strlen("/var");
    while (*starts && !starts_with(path, *starts)) starts++;
    return *starts;
}

/* Decides where a connection or a datagram may go, and changes `to` into the real address.
 * Returns a Route, or a negated errno. */
int unix_route(Thread *t, Endpoint *to) {
    /* The C library calls these sockets by itself. The `directories` are services that look up users and groups,
     * without which a cluster's users would have no names, so they are allowed. Connections to the `optional` ones are
     * refused quietly, since the library copes with that. */
    static const char *const directories[] = {"/var/lib/sss/pipes/nss", "/run/systemd/userdb/", "/run/nslcd/",
                                              "/run/samba/winbindd/", NULL};
    static const char *const optional[] = {"/run/nscd/",         "/run/systemd/", "/run/dbus/",
                                           "/run/avahi-daemon/", "/dev/log",      NULL};
    struct stat file;
    char path[PATH_MAX], real[PATH_MAX];
    if (to->as.ss_family != AF_UNIX || path_size(to) <= 0) return TO_THE_RUN;
    endpoint_format(to, path);
    if (!*path_of(to)) {
        /* An abstract name leads outside only if it is allowed by name. The wildcard "*" does not count, or the run's
         * own abstract names would all lead outside too. */
        if (!addresses_allow_all() && address_is_allowed(path, false)) return TO_OUTSIDE;
        unix_claim_name(to);
        return TO_THE_RUN;
    }
    bool is_ours;
    int error = unix_is_path(to) ? socket_file_find(t, path, real, &is_ours) : -EINVAL;
    if (error) return error;
    set_path(to, real);
    if (is_ours) return TO_THE_RUN;
    if (stat(real, &file)) return -errno;
    if (address_is_allowed(path, false) || is_under_any(path, directories) || address_is_allowed_file(&file))
        return TO_OUTSIDE;
    return is_under_any(path, optional) ? TO_NOBODY : FORBIDDEN;
}

bool unix_names_are_translated(void) { return *suffix() || socket_files_exist(); }

/* Changes a real name back into what the program should see. */
void unix_as_seen(Endpoint *real) {
    int extra = (int)strlen(suffix());
    char path[PATH_MAX];
    if (unix_is_path(real) && (endpoint_format(real, path), socket_file_name(path)))
        set_path(real, socket_file_name(path));
    if (real->as.ss_family == AF_UNIX && path_size(real) > extra && !*path_of(real) &&
        !memcmp((char *)&real->as + real->size - extra, suffix(), extra))
        real->size -= extra;
}
