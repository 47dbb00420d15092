#include "opal/mca/common/oriel/shmem/segment_socket.h"
#include "opal/mca/common/oriel/shmem/segment_owner.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    MOST_NAMES = 3, /* the abstract one, and two in directories */
    RETRY_US = 10 * 1000,
};

typedef struct {
    char *directory; /* NULL for the abstract name */
    int fd;          /* listening, or -1 */
    struct sockaddr_un address;
} listener_t;

typedef union {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
} descriptor_message_t;

/* The lock guards additions. A listener is complete before the release store that counts it. */
static pthread_mutex_t listeners_lock = PTHREAD_MUTEX_INITIALIZER;
static listener_t listeners[MOST_NAMES];
static _Atomic unsigned listener_count;

static uint32_t namespace_number(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? (uint32_t) status.st_ino : 0;
}

/* /proc may be missing, or be that of another PID namespace. */
static bool proc_shows_this_process(void)
{
    char name[16] = "";
    return readlink("/proc/self", name, sizeof name - 1) > 0 && strtol(name, NULL, 10) == getpid();
}

void oriel_socket_describe_process(oriel_proc_address_t *own)
{
    bool is_open = proc_shows_this_process() && prctl(PR_GET_DUMPABLE) == 1;
    own->proc_view = is_open ? (uint64_t) namespace_number("/proc/self/ns/user") << 32
                                   | namespace_number("/proc/self/ns/pid")
                             : 0;
    own->network = namespace_number("/proc/thread-self/ns/net");
}

/* Returns the address's length, or 0 if the name is too long. */
static socklen_t address_of(const oriel_proc_address_t *owner, const char *directory,
                            struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path, sizeof address->sun_path, "%s/oriel.%016" PRIx64,
                          directory != NULL ? directory : "", owner->name);
    if (directory == NULL) {
        address->sun_path[0] = '\0';
    }
    return (size_t) length < sizeof address->sun_path
               ? (socklen_t) (offsetof(struct sockaddr_un, sun_path) + (size_t) length)
               : 0;
}

/* The kernel translates the other side's user into this side's namespace. */
static bool is_same_user(int connection)
{
    struct ucred other;
    socklen_t length = sizeof other;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &other, &length) == 0
           && other.uid == geteuid();
}

static void send_descriptor(int connection, int fd)
{
    descriptor_message_t control = {
        .header = {.cmsg_len = CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    struct iovec byte = {&(char){0}, 1};
    struct msghdr message = {.msg_iov = &byte,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    (void) sendmsg(connection, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void answer(int connection)
{
    uint64_t cookie = 0;
    if (!is_same_user(connection)
        || TEMP_FAILURE_RETRY(recv(connection, &cookie, sizeof cookie, 0)) != sizeof cookie) {
        return;
    }
    oriel_segments_lock();
    const oriel_segment_entry_t *entries = oriel_segment_root()->entries;
    for (size_t i = 0; i < ORIEL_SEGMENTS_MAX && cookie != 0; i++) {
        if (entries[i].cookie == cookie) {
            send_descriptor(connection, entries[i].fd);
        }
    }
    oriel_segments_unlock();
}

static void *serve(void *listening)
{
    for (;;) {
        int connection = accept4((int) (intptr_t) listening, NULL, NULL, SOCK_CLOEXEC);
        if (connection >= 0) {
            answer(connection);
            close(connection);
        } else if (errno == EBADF || errno == ENOTSOCK) {
            return NULL;
        } else {
            usleep(RETRY_US);
        }
    }
}

/* With all signals blocked: they are the program's. */
static int start_thread(int listening)
{
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread, &attributes, serve, (void *) (intptr_t) listening);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return error;
}

static int start_listener(const oriel_proc_address_t *own, listener_t *listener)
{
    socklen_t length = address_of(own, listener->directory, &listener->address);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        return errno;
    }
    /* A name takes its mode from the socket. */
    if (length == 0 || fchmod(fd, S_IRUSR | S_IWUSR) != 0
        || bind(fd, (struct sockaddr *) &listener->address, length) != 0) {
        int error = length == 0 ? ENAMETOOLONG : errno;
        close(fd);
        return error;
    }
    int error = listen(fd, SOMAXCONN) != 0 ? errno : start_thread(fd);
    if (error == 0) {
        listener->fd = fd;
    } else {
        close(fd);
        (void) unlink(listener->address.sun_path);
    }
    return error;
}

/* A child that kept the sockets would make its parent look alive, and answer nobody. */
static void close_in_child(void)
{
    for (unsigned i = 0; i < listener_count; i++) {
        close(listeners[i].fd);
    }
    listener_count = 0;
}

__attribute__((destructor)) static void remove_names(void)
{
    for (unsigned i = 1; i < listener_count; i++) {
        if (listeners[i].fd >= 0) {
            (void) unlink(listeners[i].address.sun_path);
        }
    }
}

int oriel_socket_listen(const oriel_proc_address_t *own)
{
    int error = 0;
    pthread_mutex_lock(&listeners_lock);
    if (listener_count == 0 && (error = start_listener(own, &listeners[0])) == 0) {
        listener_count = 1;
        (void) pthread_atfork(NULL, NULL, close_in_child);
    }
    pthread_mutex_unlock(&listeners_lock);
    return error;
}

void oriel_socket_listen_in(const oriel_proc_address_t *own, const char *directory,
                            void (*made)(const char *path))
{
    pthread_mutex_lock(&listeners_lock);
    unsigned count = listener_count;
    bool is_new = count > 0 && count < MOST_NAMES;
    for (unsigned i = 1; i < count; i++) {
        is_new &= strcmp(listeners[i].directory, directory) != 0;
    }
    if (is_new) {
        listener_t *listener = &listeners[count];
        *listener = (listener_t){.directory = strdup(directory), .fd = -1};
        if (listener->directory != NULL && start_listener(own, listener) == 0) {
            made(listener->address.sun_path);
        }
        listener_count += listener->directory != NULL;
    }
    pthread_mutex_unlock(&listeners_lock);
}

/* ESRCH if the proc listens under none of the names. */
static int connect_to(const oriel_proc_address_t *owner, int connection)
{
    for (unsigned i = 0; i == 0 || i < listener_count; i++) {
        struct sockaddr_un address;
        socklen_t length = address_of(owner, i == 0 ? NULL : listeners[i].directory, &address);
        if (length != 0
            && TEMP_FAILURE_RETRY(connect(connection, (struct sockaddr *) &address, length)) == 0) {
            return is_same_user(connection) ? 0 : EACCES;
        }
        if (length != 0 && errno != ECONNREFUSED && errno != ENOENT) {
            return errno;
        }
    }
    return ESRCH;
}

static int ask(int connection, uint64_t cookie, int *fd)
{
    descriptor_message_t control = {0};
    struct iovec byte = {&(char){0}, 1};
    struct msghdr message = {.msg_iov = &byte,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    if (TEMP_FAILURE_RETRY(send(connection, &cookie, sizeof cookie, MSG_NOSIGNAL)) < 0
        || TEMP_FAILURE_RETRY(recvmsg(connection, &message, MSG_CMSG_CLOEXEC)) < 0) {
        return errno;
    }
    if (control.header.cmsg_len != CMSG_LEN(sizeof *fd)) {
        return message.msg_flags & MSG_CTRUNC ? EMFILE : ESRCH;
    }
    memcpy(fd, CMSG_DATA(&control.header), sizeof *fd);
    return 0;
}

/* With a NULL `fd` it only connects. */
static int call(const oriel_proc_address_t *owner, uint64_t cookie, int *fd)
{
    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (connection < 0) {
        return errno;
    }
    int error = connect_to(owner, connection);
    if (error == 0 && fd != NULL) {
        error = ask(connection, cookie, fd);
    }
    close(connection);
    return error;
}

int oriel_socket_open_segment(const oriel_proc_address_t *owner, uint64_t cookie, int *fd)
{
    return call(owner, cookie, fd);
}

bool oriel_socket_has_gone(const oriel_proc_address_t *owner)
{
    return call(owner, 0, NULL) == ESRCH;
}
