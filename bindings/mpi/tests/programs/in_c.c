/* `in_c LIFE [ARGUMENT]` starts and ends in the way that LIFE names. */
#define _GNU_SOURCE
#include <mpi.h>

#include <argp.h>
#include <err.h>
#include <error.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

int rank_in_library(void);
int threads_of_rank(int rank, int threads);
int rand_in_library(void);
void exit_in_library(int status);

static int rank, size, argument, profiled;

#define EXPECT(claim) \
    ((claim) ? 0 : (printf("rank %d: not %s\n", rank, #claim), MPI_Abort(MPI_COMM_WORLD, 99)))

int MPI_Barrier(MPI_Comm comm) { return ++profiled, PMPI_Barrier(comm); }

static void barrier(void) { MPI_Barrier(MPI_COMM_WORLD); }
static void receive(int from, int tag) {
    MPI_Recv(NULL, 0, MPI_INT, from, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void finalize(void) {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EXPECT(MPI_Send(NULL, 0, MPI_INT, size, 0, MPI_COMM_WORLD) == MPI_ERR_RANK);
    barrier();
    MPI_Finalize();
    printf("rank %d has finalized\n", rank);
}

static int c11_thread(void* unused) { return (void)unused, rank_in_library(); }
static void* calling_thread(void* unused) { return barrier(), unused; }
static void* exiting_thread(void* unused) { return exit(rank == 1 ? 6 : 0), unused; }

static void on_thread(void* (*body)(void*)) {
    pthread_t thread;
    pthread_create(&thread, NULL, body, NULL);
    pthread_join(thread, NULL);
}

static void own_state(char** argv) {
    argv[0][0] = (char)('a' + rank);
    srand(rank + 1);
    const int first = rand();
    srand(rank + 1);
    for (int i = 0; i <= size; ++i) barrier();
    EXPECT(argv[0][0] == 'a' + rank && profiled == size + 1 && rand_in_library() == first);
    EXPECT(threads_of_rank(rank, 3) == 3);

    thrd_t thread;
    int found = -1;
    thrd_create(&thread, c11_thread, NULL);
    thrd_join(thread, &found);
    EXPECT(found == rank);

#pragma omp critical
    barrier();
}

static void print_in_parts(void) {
    printf("rank %d", rank), fprintf(stderr, "error %d", rank);
    barrier();
    putchar(' '), fputs("is", stdout), fputs(" is", stderr);
    barrier();
    puts(" whole"), fputs(" whole\n", stderr);
    if (rank == 1) EXPECT(freopen("/dev/null", "w", stdout) != NULL);
    barrier();
    printf("rank %d is heard\n", rank);
}

static void read_input(void) {
    int number = -1;
    if (rank == 0) barrier();
    EXPECT(scanf("%d", &number) == (rank == 0 ? 1 : EOF) && number == (rank == 0 ? 42 : -1));
    if (rank != 0) barrier();
}

// The receiver only has its data once MPI_Finalize has returned.
static int leave_messages_to_finalize(void) {
    enum { count = 1 << 20 };
    static char out[count], buffered[count], freed[count];
    MPI_Request requests[3];
    memset(out, 1, count);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Bsend(out, count, MPI_CHAR, (rank + 1) % size, 0, MPI_COMM_WORLD);
    MPI_Isend(out, count, MPI_CHAR, (rank + 1) % size, 1, MPI_COMM_WORLD, &requests[0]);
    if (rank == 0) usleep(50000);
    MPI_Irecv(buffered, count, MPI_CHAR, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Irecv(freed, count, MPI_CHAR, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &requests[2]);
    for (int i = 0; i < 3; ++i) MPI_Request_free(&requests[i]);
    MPI_Finalize();
    return memcmp(out, buffered, count) != 0 || memcmp(out, freed, count) != 0;
}

static void deadlock(void) {
    MPI_Request request;
    if (rank == 1) receive(0, 0);
    if (rank == 2) {
        MPI_Irecv(NULL, 0, MPI_INT, 1, 5, MPI_COMM_WORLD, &request);
        MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
    }
    if (rank == 3) barrier();
}

// Rank 0 holds a lock that ranks 1 and 2 want, and waits for the completion that rank 3 never gets to.
static void deadlock_in_windows(void) {
    void* memory;
    MPI_Win locked, posted;
    MPI_Group world, partner;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &locked);
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &posted);
    MPI_Win_set_name(locked, "queue");
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, (int[]){rank == 0 ? 3 : 1}, &partner);
    if (rank == 0) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 2, 0, locked);
    barrier();
    if (rank == 0) MPI_Win_post(partner, MPI_MODE_NOCHECK, posted), MPI_Win_wait(posted);
    if (rank == 1) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 2, 0, locked);
    if (rank == 2) MPI_Win_lock_all(0, locked);
    if (rank == 3) MPI_Win_start(partner, 0, posted);
}

// For longer than the others wait before they take part in a proof.
static void hold_lock(void) {
    void* memory;
    MPI_Win window;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    if (rank == 0) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
    barrier();
    rank == 0 ? usleep(500000) : MPI_Win_lock(rank == 1 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 1, 0, window);
    MPI_Win_unlock(1, window);
    MPI_Win_free(&window);
}

static void deadlock_in_collectives(void) {
    MPI_Comm copy, half;
    MPI_Request request;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Comm_split(copy, rank / 2, 0, &half);
    if (rank == 0) {
        MPI_Iallreduce(MPI_IN_PLACE, &argument, 1, MPI_INT, MPI_SUM, half, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    if (rank == 2) MPI_Gatherv(NULL, 0, MPI_INT, &argument, (int[]){0, 1}, (int[]){0, 0}, MPI_INT, 0, half);
}

// Only two ranks disagree.
static void disagree(void) {
    MPI_Comm half, copy;
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, 0, &half);
    long values[2] = {0};
    if (argument == 3) {
        MPI_Allreduce(MPI_IN_PLACE, values, 1, MPI_2INT, rank == 0 ? MPI_MINLOC : MPI_MAXLOC, half);
        return;
    }
    if (rank == 0 && argument == 0) MPI_Allreduce(MPI_IN_PLACE, values, 2, MPI_INT, MPI_SUM, half);
    if (rank == 0 && argument == 1) MPI_Comm_dup(half, &copy);
    if (rank == 2 && argument == 2) MPI_Comm_set_name(half, "rows with plus"), MPI_Barrier(half);
    if (rank == 3 && argument == 2) MPI_Comm_set_name(half, "rows with plus");
    if (rank == (argument == 2 ? 3 : 1)) MPI_Allreduce(MPI_IN_PLACE, values, 1, MPI_LONG, MPI_PROD, half);
}

static void leave_barrier(void) {
    MPI_Request request;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
}

static void send_part_of_element(void) {
    int out[2] = {0}, in[2];
    if (rank == 0) MPI_Send(out, 6, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    if (rank == 1) MPI_Recv(in, 2, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void* lasting_thread(void* unused) {
    return usleep(400000), printf("rank %d goes on\n", rank), unused;
}

static void leave_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, lasting_thread, NULL);
    pthread_exit(NULL);
}

static void* thread_with_mpi(void* unused) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return MPI_Finalize(), unused;
}

static void* thread_after(void* first) { return pthread_join((pthread_t)first, NULL), lasting_thread(NULL); }

static void start_thread_during_init(void) {
    pthread_t with_mpi, lasting;
    pthread_create(&with_mpi, NULL, thread_with_mpi, NULL);
    usleep(5000);
    pthread_create(&lasting, NULL, thread_after, (void*)pthread_self());
    pthread_join(with_mpi, NULL);
    pthread_exit(NULL);
}

// argp_parse() exits with 0 by itself.
static void print_usage_late(void) {
    usleep(100000);
    argp_parse(NULL, 2, (char*[]){"in_c", "--usage", NULL}, 0, NULL, NULL);
}

static void fork_a_child(void) {
    int status = 0;
    if (fork() == 0) exit(7);
    wait(&status);
    EXPECT(WIFEXITED(status) && WEXITSTATUS(status) == 7);
}

static int use_stack(int mebibytes) {
    volatile char frame[1 << 20];
    for (size_t i = sizeof frame; i > 0; i -= 4096) frame[i - 1] = 0;
    return mebibytes > 1 ? use_stack(mebibytes - 1) + frame[4095] : 0;
}

// The pages that it touches anew when it allocates 24 MiB for the third time.
static long faults_on_reuse(void) {
    struct rusage before, after;
    prctl(PR_SET_THP_DISABLE, 1L, 0L, 0L, 0L);  // a dozen huge pages would hold it all
    for (int step = 0; step < 3; ++step) {
        void* arrays[6];
        getrusage(RUSAGE_THREAD, &before);
        for (int i = 0; i < 6; ++i) memset(arrays[i] = malloc(4 << 20), 1, 4 << 20);
        getrusage(RUSAGE_THREAD, &after);
        for (int i = 0; i < 6; ++i) free(arrays[i]);
    }
    return after.ru_minflt - before.ru_minflt;
}

static int is_rank_1_by_name(void) {
    char name[16] = "";
    pthread_getname_np(pthread_self(), name, sizeof name);
    return strcmp(name, "rank 1") == 0;
}

#define LIFE(name) (strcmp(argv[1], name) == 0)

int main(int argc, char** argv) {
    if (argc > 2) argument = atoi(argv[2]);
    if (LIFE("no_mpi")) return puts("usage"), argument;
    if (LIFE("one_skips_init") && is_rank_1_by_name()) return 0;
    if (LIFE("call_before_init")) barrier();
    if (LIFE("thread_during_init")) start_thread_during_init();
    if (LIFE("finalize_at_exit")) atexit(finalize);

    int provided;
    MPI_Init_thread(&argc, &argv, LIFE("threads_end") ? MPI_THREAD_SERIALIZED : MPI_THREAD_FUNNELED,
                    &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const int last = rank == size - 1;

    if (LIFE("own_state")) own_state(argv);
    if (LIFE("print_in_parts")) print_in_parts();
    if (LIFE("read_input")) read_input();
    if (LIFE("use_stack")) use_stack(argument);
    if (LIFE("reuse_memory")) EXPECT((faults_on_reuse() < 100) == argument);
    if (LIFE("fork")) fork_a_child();
    if (LIFE("threads_end"))
        for (int i = 0; i < 20; ++i) on_thread(calling_thread);
    if (LIFE("thread_without_leave") && last) on_thread(calling_thread);
    if (LIFE("leave_messages")) return leave_messages_to_finalize();
    if (LIFE("finalize_at_exit")) exit(0);
    if (LIFE("application")) {
        int *number, found;
        MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &number, &found);
        EXPECT(found && *number == argument);
    }

    if (LIFE("deadlock")) deadlock();
    if (LIFE("ignored_deadlock")) MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN), deadlock();
    if (LIFE("deadlock_in_windows")) deadlock_in_windows();
    if (LIFE("deadlock_in_collectives")) deadlock_in_collectives();
    if (LIFE("hold_lock")) hold_lock();
    if (LIFE("disagree")) disagree();
    if (LIFE("part_of_element")) send_part_of_element();
    if (LIFE("leave_barrier") && rank < argument) leave_barrier();
    if (LIFE("skip_finalize") && last) return argument;
    if (LIFE("early_pthread_exit") && last) pthread_exit(NULL);
    if (LIFE("early_quick_exit") && last) quick_exit(0);
    if (LIFE("early__exit") && last) _exit(0);
    if (LIFE("all_send_to_nobody")) MPI_Send(NULL, 0, MPI_INT, size, 0, MPI_COMM_WORLD);
    if (LIFE("abort") && last) printf("last words"), MPI_Abort(MPI_COMM_WORLD, argument);
    if (LIFE("abort") && rank == 0) pause();  // as if it computed

    MPI_Finalize();
    if (LIFE("call_after_finalize")) barrier();
    if (LIFE("exit_on_thread")) on_thread(exiting_thread);
    if (LIFE("leave_thread")) leave_thread();
    if (LIFE("pthread_exit")) pthread_exit(NULL);
    if (LIFE("errx")) usleep(rank * 30000), errx(rank == 1 ? argument : 0, "rank %d exits", rank);
    if (LIFE("error")) last ? error(argument, 0, "last words") : (void)pause();
    if (LIFE("usage")) last ? print_usage_late() : exit(argument);
    if (LIFE("exit_one_by_one")) {
        usleep(rank * 30000);
        printf("rank %d exits\n", rank);
        exit_in_library(rank == 1 ? argument : 0);
    }
    return 0;
}
