/* A stand-in for libxpmem and its kernel module, on x86-64.
 *
 * An attachment is a range that cannot be accessed. Each instruction that faults there is run alone
 * on a fresh copy of the owner's page, and the bytes that it changed are written back, both by CMA.
 * So it follows the owner's mappings as the real one does, and leaves the owner as it is. It is
 * slow, and two threads must not use one page at once.
 *
 * It refuses what the module refuses, as of openucx/xpmem 658ec62. Where the module would raise
 * SIGBUS, or write to a read-only page, or a caller has lost track of an attachment, it ends the
 * process.
 */
#include "opal/mca/common/oriel/shmem/xpmem_api.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucontext.h>
#include <unistd.h>

#define DECLARE(result, name, parameters) result xpmem_##name parameters;
ORIEL_XPMEM_CALLS(DECLARE)

enum { PAGE = 4096, MOST = 256, MOST_OPEN_PAGES = 4, READ_ONLY = 1 };
#define ADDRESS_LIMIT ((UINT64_C(1) << 47) - PAGE)

typedef struct {
    pid_t owner; /* 0 while the entry is free */
    bool may_write;
} permit_t;

typedef struct {
    char *start; /* NULL while the entry is free */
    size_t size;
    oriel_xpmem_address_t address;
} attachment_t;

typedef struct {
    char *here, *there;
    pid_t owner;
    char before[PAGE];
} open_page_t;

/* Guards the rest. A thread holds it from an instruction's first fault until that has run. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool is_stepping;
static permit_t permits[MOST]; /* by number, less 1 */
static attachment_t attachments[MOST];
static open_page_t open_pages[MOST_OPEN_PAGES];
static int open_count;

static _Noreturn void die(const char *text)
{
    static const char name[] = "XPMEM stand-in: ";
    (void) !write(STDERR_FILENO, name, sizeof name - 1);
    (void) !write(STDERR_FILENO, text, strlen(text));
    _exit(EXIT_FAILURE);
}

static int refuse(int error)
{
    errno = error;
    return -1;
}

static attachment_t *attachment_at(const char *address)
{
    for (attachment_t *it = attachments; it < attachments + MOST; it++) {
        if (it->start != NULL && (uintptr_t) address - (uintptr_t) it->start < it->size) {
            return it;
        }
    }
    return NULL;
}

#ifdef __x86_64__

static struct sigaction former_fault_action;

static void set_single_step(ucontext_t *context, bool is_on)
{
    const greg_t trap_flag = 0x100;
    greg_t *flags = &context->uc_mcontext.gregs[REG_EFL];
    *flags = is_on ? *flags | trap_flag : *flags & ~trap_flag;
    is_stepping = is_on;
}

static void on_fault(int signal, siginfo_t *info, void *context)
{
    if (!is_stepping) {
        pthread_mutex_lock(&lock);
    }
    char *here = (char *) info->si_addr - (uintptr_t) info->si_addr % PAGE;
    const attachment_t *attachment = attachment_at(here);
    if (attachment == NULL || open_count == MOST_OPEN_PAGES) {
        sigaction(signal, &former_fault_action, NULL);
        pthread_mutex_unlock(&lock);
        return;
    }
    open_page_t *page = &open_pages[open_count++];
    page->here = here;
    page->there = (char *) (uintptr_t) (attachment->address.offset + (here - attachment->start));
    page->owner = permits[attachment->address.permit - 1].owner;
    if (process_vm_readv(page->owner, &(struct iovec){page->before, PAGE}, 1,
                         &(struct iovec){page->there, PAGE}, 1, 0)
        != PAGE) {
        die("an access to a page that its owner does not have\n");
    }
    mprotect(here, PAGE, PROT_READ | PROT_WRITE);
    memcpy(here, page->before, PAGE);
    set_single_step(context, true);
}

static void write_back(const open_page_t *page)
{
    for (size_t at = 0, end; at < PAGE; at = end + 1) {
        for (end = at; end < PAGE && page->here[end] != page->before[end];) {
            end++;
        }
        if (end > at
            && process_vm_writev(page->owner, &(struct iovec){page->here + at, end - at}, 1,
                                 &(struct iovec){page->there + at, end - at}, 1, 0)
                   < 0) {
            die("a write to a page that is read-only for its owner\n");
        }
    }
}

static void on_step(int signal, siginfo_t *info, void *context)
{
    (void) signal, (void) info;
    while (open_count > 0) {
        const open_page_t *page = &open_pages[--open_count];
        write_back(page);
        mprotect(page->here, PAGE, PROT_NONE);
    }
    set_single_step(context, false);
    pthread_mutex_unlock(&lock);
}

static void catch_faults(void)
{
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO},
              &former_fault_action);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
}

#else

static void catch_faults(void)
{
    die("it needs x86-64\n");
}

#endif

/* As in the module, a segment's number holds its owner's process id. */
int64_t xpmem_make(void *start, size_t size, int permit_type, void *mode)
{
    if (getenv("XPMEM_STANDIN_NO_MODULE") != NULL) {
        return refuse(ENOENT);
    }
    if (permit_type != ORIEL_XPMEM_PERMIT_MODE || ((uintptr_t) mode & ~(uintptr_t) 0777) != 0) {
        return refuse(EINVAL);
    }
    if (start != NULL || size != ORIEL_XPMEM_ALL || (uintptr_t) mode != 0600) {
        die("a segment must be the whole address space, open to its user alone\n");
    }
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    return INT64_C(1) << 32 | getpid();
}

int64_t xpmem_get(int64_t segment, int access, int permit_type, void *unused)
{
    if (segment <= 0 || (access != READ_ONLY && access != ORIEL_XPMEM_READ_WRITE)
        || permit_type != ORIEL_XPMEM_PERMIT_MODE || unused != NULL) {
        return refuse(EINVAL);
    }
    if (segment >> 32 != 1 || kill((pid_t) segment, 0) != 0) {
        return refuse(ENOENT);
    }
    pthread_mutex_lock(&lock);
    int index = 0;
    while (permits[index].owner != 0) {
        if (++index == MOST) {
            die("permits are leaking\n");
        }
    }
    permits[index] = (permit_t){(pid_t) segment, access == ORIEL_XPMEM_READ_WRITE};
    pthread_mutex_unlock(&lock);
    return index + 1;
}

static permit_t *lock_permit(int64_t permit)
{
    pthread_mutex_lock(&lock);
    if (permit <= 0 || permit > MOST || permits[permit - 1].owner == 0) {
        die("no such permit\n");
    }
    return &permits[permit - 1];
}

int xpmem_release(int64_t permit)
{
    lock_permit(permit)->owner = 0;
    for (const attachment_t *it = attachments; it < attachments + MOST; it++) {
        if (it->start != NULL && it->address.permit == permit) {
            die("a permit is released before its attachments\n");
        }
    }
    pthread_mutex_unlock(&lock);
    return 0;
}

static void *add_attachment(oriel_xpmem_address_t address, size_t size)
{
    attachment_t *entry = attachments;
    while (entry->start != NULL) {
        if (++entry == attachments + MOST) {
            die("attachments are leaking\n");
        }
    }
    char *start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start != MAP_FAILED) {
        syscall(SYS_madvise, start, size, MADV_DONTFORK);
        *entry = (attachment_t){start, size, address};
    }
    return start;
}

void *xpmem_attach(oriel_xpmem_address_t address, size_t size, void *fixed_start)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, catch_faults);
    size = (size + PAGE - 1) / PAGE * PAGE;
    bool may_write = lock_permit(address.permit)->may_write;
    bool is_valid = fixed_start == NULL && address.offset >= 0 && address.offset % PAGE == 0
                    && size != 0 && (uint64_t) address.offset + size <= ADDRESS_LIMIT;
    void *start = may_write && is_valid ? add_attachment(address, size)
                                        : (void *) (intptr_t) refuse(may_write ? EINVAL : EACCES);
    pthread_mutex_unlock(&lock);
    return start;
}

int xpmem_detach(void *start)
{
    pthread_mutex_lock(&lock);
    attachment_t *attachment = attachment_at(start);
    if (attachment == NULL) {
        die("no such attachment\n");
    }
    syscall(SYS_munmap, attachment->start, attachment->size);
    attachment->start = NULL;
    pthread_mutex_unlock(&lock);
    return 0;
}
