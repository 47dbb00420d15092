/* This library's own, hidden versions of the file calls that it makes.
 *
 * It makes them under the allocator's locks, and in a child that still shares its parent's heap. An
 * I/O profiler that has wrapped the C library's would allocate there, or write to that heap.
 */
#undef _FORTIFY_SOURCE /* its inline versions would clash */

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* glibc's other names for its functions. */
FILE *libc_fopen(const char *path, const char *mode) __asm__("_IO_fopen");
char *libc_fgets(char *line, int size, FILE *stream) __asm__("_IO_fgets");
int libc_fclose(FILE *stream) __asm__("_IO_fclose");

FILE *fopen(const char *path, const char *mode)
{
    return libc_fopen(path, mode);
}

char *fgets(char *line, int size, FILE *stream)
{
    return libc_fgets(line, size, stream);
}

int fclose(FILE *stream)
{
    return libc_fclose(stream);
}

int close(int fd)
{
    return (int) syscall(SYS_close, fd);
}

int pipe2(int ends[2], int flags)
{
    return (int) syscall(SYS_pipe2, ends, flags);
}

ssize_t read(int fd, void *buffer, size_t size)
{
    return syscall(SYS_read, fd, buffer, size);
}

ssize_t write(int fd, const void *buffer, size_t size)
{
    return syscall(SYS_write, fd, buffer, size);
}

ssize_t pread(int fd, void *buffer, size_t size, off_t offset)
{
    return syscall(SYS_pread64, fd, buffer, size, offset);
}

ssize_t pwrite(int fd, const void *buffer, size_t size, off_t offset)
{
    return syscall(SYS_pwrite64, fd, buffer, size, offset);
}

off_t lseek(int fd, off_t offset, int whence)
{
    return syscall(SYS_lseek, fd, offset, whence);
}

int fstat(int fd, struct stat *status)
{
    return (int) syscall(SYS_fstat, fd, status);
}

int fchmod(int fd, mode_t mode)
{
    return (int) syscall(SYS_fchmod, fd, mode);
}

int ftruncate(int fd, off_t length)
{
    return (int) syscall(SYS_ftruncate, fd, length);
}

/* Only for commands that take an int, or F_GET_SEALS. */
int fcntl(int fd, int command, ...)
{
    va_list more;
    va_start(more, command);
    int argument = command != F_GET_SEALS ? va_arg(more, int) : 0;
    va_end(more);
    return (int) syscall(SYS_fcntl, fd, command, argument);
}
