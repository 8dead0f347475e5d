// Asks of its process what servers do. Each assertion must hold on Linux and in the simulation.

#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/sendfile.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <unistd.h>

static volatile sig_atomic_t caught[NSIG];
static int ends[2];
static sigjmp_buf escape;
static char alternate[1 << 16];

static void count(int signal) { caught[signal]++; }

static void feed(int signal) { assert(write(ends[1], &signal, 1) == 1); }

static void leap(int signal) {
    assert((uintptr_t)&signal - (uintptr_t)alternate < sizeof alternate);
    siglongjmp(escape, signal);
}

static void handle(int signal, void (*handler)(int), int flags) {
    assert(sigaction(signal, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL) == 0);
}

static void ring_soon(void) { setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 200000}, NULL); }

static sigset_t block(int signal) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return set;
}

static void *await_signal(void *set) { return (void *)(intptr_t)sigwaitinfo(set, NULL); }

static void interruptions(void) {
    char byte;
    struct timespec rest;
    assert(pipe(ends) == 0);
    handle(SIGALRM, count, 0);
    ring_soon();
    assert(read(ends[0], &byte, 1) == -1 && errno == EINTR && caught[SIGALRM] == 1);
    ring_soon();
    assert(nanosleep(&(struct timespec){.tv_sec = 60}, &rest) == -1 && errno == EINTR && rest.tv_sec > 50);
    struct timeval limit = {.tv_sec = 60};
    ring_soon();
    assert(select(0, NULL, NULL, NULL, &limit) == -1 && errno == EINTR && limit.tv_sec < 60);

    int pair[2];
    assert(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    handle(SIGALRM, count, SA_RESTART);
    ring_soon();
    assert(read(pair[0], &byte, 1) == -1 && errno == EINTR);
    handle(SIGALRM, feed, SA_RESTART);
    ring_soon();
    assert(read(ends[0], &byte, 1) == 1 && byte == SIGALRM);
    assert(alarm(100) == 0 && alarm(0) == 100);
}

static void masks(void) {
    sigset_t none, pending, first = block(SIGUSR1), second = block(SIGUSR2);
    sigemptyset(&none);
    handle(SIGUSR1, count, 0);
    assert(raise(SIGUSR1) == 0 && raise(SIGUSR1) == 0 && caught[SIGUSR1] == 0);
    assert(sigpending(&pending) == 0 && sigismember(&pending, SIGUSR1));
    assert(sigsuspend(&none) == -1 && caught[SIGUSR1] == 1);

    struct signalfd_siginfo info;
    assert(kill(getpid(), SIGUSR1) == 0 && caught[SIGUSR1] == 1);
    assert(read(signalfd(-1, &first, 0), &info, sizeof info) == sizeof info && info.ssi_signo == SIGUSR1);

    pthread_t thread;
    void *taken;
    pthread_create(&thread, NULL, await_signal, &second);
    assert(kill(getpid(), SIGUSR2) == 0 && pthread_join(thread, &taken) == 0 && taken == (void *)SIGUSR2);
}

static void memory(void) {
    volatile char *page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL);
    handle(SIGSEGV, leap, SA_ONSTACK);
    if (sigsetjmp(escape, 1) != SIGSEGV) {
        *page = 1;
        assert(!"the write faults");
    }
    assert(mprotect((void *)page, 4096, PROT_READ | PROT_WRITE) == 0);
    *page = 7;
    char *grown = mremap((void *)page, 4096, 1 << 24, MREMAP_MAYMOVE);
    assert(grown[0] == 7 && grown[(1 << 24) - 1] == 0);
    assert(madvise(grown, 4096, MADV_DONTNEED) == 0 && grown[0] == 0 && munmap(grown, 1 << 24) == 0);
}

static void descriptors(void) {
    int timer = timerfd_create(CLOCK_MONOTONIC, 0), pair[2];
    uint64_t rings;
    fd_set readable;
    timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1000000}, NULL);
    FD_ZERO(&readable);
    FD_SET(timer, &readable);
    FD_SET(ends[0], &readable);
    assert(select(timer + 1, &readable, NULL, NULL, NULL) == 1 && !FD_ISSET(ends[0], &readable));
    assert(read(timer, &rings, 8) == 8 && rings == 1 && close(timer) == 0 && close(timer) == -1);

    char text[8] = "";
    struct stat status;
    umask(077);
    int file = open("file", O_CREAT | O_RDWR, 0666);
    assert(file == timer && write(file, "hello", 5) == 5 && fstat(file, &status) == 0 && (status.st_mode & 0777) == 0600);
    assert(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0 && dup2(pair[0], 40) == 40 && close(pair[0]) == 0);
    assert(sendfile(40, file, &(off_t){1}, 9) == 4 && read(pair[1], text, 8) == 4 && strcmp(text, "ello") == 0);
    assert(fstat(40, &status) == 0 && S_ISSOCK(status.st_mode) && lseek(40, 0, SEEK_CUR) == -1);
    handle(SIGPIPE, count, 0);
    assert(close(pair[1]) == 0 && write(40, "", 1) == -1 && errno == EPIPE && caught[SIGPIPE] == 1);
    assert(fcntl(40, F_SETFD, FD_CLOEXEC) == 0 && dup2(file, 41) == 41);
    assert(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}) == 0 && dup2(file, 64) == -1);
}

static sem_t ticket;

static void *take_ticket(void *nothing) {
    while (sem_wait(&ticket) != 0) {}
    return nothing;
}

static void wakes(void) {
    pthread_t threads[2];
    handle(SIGURG, count, 0);
    sem_init(&ticket, 0, 0);
    for (int at = 0; at < 2; at++) pthread_create(&threads[at], NULL, take_ticket, NULL);
    usleep(1000);
    for (int at = 0; at < 2; at++) assert(sem_post(&ticket) == 0 && pthread_kill(threads[at], SIGURG) == 0);
    for (int at = 0; at < 2; at++) pthread_join(threads[at], NULL);
}

static void names(void) {
    struct addrinfo *found;
    assert(getaddrinfo(NULL, "80", &(struct addrinfo){.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM}, &found) == 0);
    freeaddrinfo(found);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int balance;

void *deposit(void *nothing) {
    pthread_mutex_lock(&lock);
    int before = balance;
    pthread_mutex_unlock(&lock);
    pthread_mutex_lock(&lock);
    balance = before + 1;
    pthread_mutex_unlock(&lock);
    return nothing;
}

int main(int count, char **arguments) {
    assert(count == 2);
    if (strcmp(arguments[1], "check") == 0) {
        interruptions();
        masks();
        memory();
        wakes();
        names();
        descriptors();
        execl("/proc/self/exe", "process", "replaced", NULL);
        return 1;
    } else if (strcmp(arguments[1], "replaced") == 0) {
        assert(fcntl(40, F_GETFD) == -1 && fcntl(41, F_GETFD) == 0 && signal(SIGPIPE, SIG_IGN) == SIG_DFL);
        assert(symlink("/dev/stdout", "log") == 0 && write(open("log", O_WRONLY), "replaced\n", 9) == 9);
    } else if (strcmp(arguments[1], "race") == 0) {
        pthread_t threads[2];
        for (int at = 0; at < 2; at++) pthread_create(&threads[at], NULL, deposit, NULL);
        for (int at = 0; at < 2; at++) pthread_join(threads[at], NULL);
        assert(balance == 2);
    } else {
        pause();
    }
}
