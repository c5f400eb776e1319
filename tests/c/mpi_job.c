/* A plain MPI program, compiled with each implementation's own header. It knows nothing of
 * rocinstr. The first argument says what it does, and the second to which rank. */

#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(holds)                                                                               \
    if (!(holds)) {                                                                                \
        fprintf(stderr, "rank %d, line %d: %s\n", rank, __LINE__, #holds);                         \
        MPI_Abort(MPI_COMM_WORLD, 1);                                                              \
    }

/* A collective, and then the same without blocking. */
#define BOTH(blocking, immediate, ...)                                                             \
    blocking(__VA_ARGS__);                                                                         \
    immediate(__VA_ARGS__, &request);                                                              \
    MPI_Wait(&request, MPI_STATUS_IGNORE)

static int rank, size, left, right;
static int data[64], into[64];
static MPI_Request request;

/* Its receives take any message at all, so one of ours would be caught. */
static void ring(void) {
    for (int round = 0; round < 10; round++) {
        MPI_Status status;
        MPI_Sendrecv(&round, 1, MPI_INT, right, 5, into, 64, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG,
                     MPI_COMM_WORLD, &status);
        CHECK(into[0] == round && status.MPI_SOURCE == left && status.MPI_TAG == 5);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    /* Other ranks are in MPI_Finalize by now. */
    for (int look = 0; look < 20 && rank == 0; look++) {
        int found;
        usleep(5000);
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        CHECK(!found);
    }
}

static void point_to_point(MPI_Comm world) {
    static char buffer[4096];
    MPI_Request requests[8];
    MPI_Status statuses[8];
    MPI_Message message;
    MPI_Buffer_attach(buffer, sizeof buffer);
    for (int tag = 0; tag < 4; tag++) {
        MPI_Irecv(into + 16 * tag, 16, MPI_INT, left, tag, world, &requests[tag]);
    }
    MPI_Barrier(world);
    MPI_Ssend(data, 1, MPI_INT, right, 0, world);
    MPI_Rsend(data, 2, MPI_INT, right, 1, world);
    MPI_Issend(data, 3, MPI_INT, right, 2, world, &requests[4]);
    MPI_Irsend(data, 4, MPI_INT, right, 3, world, &requests[5]);
    MPI_Waitall(6, requests, statuses);
    CHECK(into[48 + 3] == 100 * left + 3);

    MPI_Bsend(data, 5, MPI_DOUBLE, right, 7, world);
    MPI_Probe(MPI_ANY_SOURCE, 7, world, MPI_STATUS_IGNORE);
    MPI_Recv(into, 32, MPI_DOUBLE, MPI_ANY_SOURCE, 7, world, MPI_STATUS_IGNORE);
    MPI_Isend(data, 6, MPI_INT, right, 8, world, &requests[0]);
    MPI_Ibsend(data, 7, MPI_INT, right, 9, world, &requests[1]);
    MPI_Mprobe(left, 8, world, &message, statuses);
    MPI_Mrecv(into, 64, MPI_INT, &message, statuses);
    MPI_Mprobe(left, 9, world, &message, MPI_STATUS_IGNORE);
    MPI_Imrecv(into, 64, MPI_INT, &message, &requests[2]);
    int index, count;
    MPI_Waitany(1, requests, &index, statuses);
    MPI_Waitsome(1, requests + 1, &count, &index, statuses);
    MPI_Wait(&requests[2], statuses);
    CHECK(into[6] == 100 * left + 6);

    MPI_Send(data, 9, MPI_INT, MPI_PROC_NULL, 0, world);
    MPI_Sendrecv(data, 2, MPI_INT, right, 10, into, 64, MPI_INT, left, 10, world, statuses);
    MPI_Sendrecv_replace(into, 3, MPI_INT, right, 11, left, 11, world, MPI_STATUS_IGNORE);
    MPI_Send_init(data, 1, MPI_INT, right, 12, world, &requests[0]);
    MPI_Recv_init(into, 1, MPI_INT, left, 12, world, &requests[1]);
    MPI_Start(requests);
    MPI_Startall(1, requests + 1);
    MPI_Waitall(2, requests, statuses);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

/* For three ranks. Wherever the standard ignores a type, it is given an invalid one. */
static void collectives(MPI_Comm world) {
    const MPI_Datatype none = MPI_DATATYPE_NULL, types[] = {MPI_INT, MPI_SHORT, MPI_CHAR};
    const MPI_Datatype own_type[] = {types[rank], types[rank], types[rank]};
    const int counts[] = {1, 2, 3}, twos[] = {2, 2, 2}, places[] = {0, 8, 16}, root = 1;
    const void *sent = rank == root ? MPI_IN_PLACE : data;
    void *received = rank == root ? MPI_IN_PLACE : into;
    MPI_Datatype at_root = rank == root ? MPI_INT : none, elsewhere = rank == root ? none : MPI_INT;

    BOTH(MPI_Barrier, MPI_Ibarrier, world);
    BOTH(MPI_Bcast, MPI_Ibcast, into, 5, MPI_INT, root, world);
    BOTH(MPI_Reduce, MPI_Ireduce, data, into, 6, MPI_INT, MPI_SUM, root, world);
    BOTH(MPI_Allreduce, MPI_Iallreduce, data, into, 7, MPI_INT, MPI_SUM, world);
    CHECK(into[1] == 303);
    BOTH(MPI_Scan, MPI_Iscan, data, into, 8, MPI_INT, MPI_SUM, world);
    BOTH(MPI_Exscan, MPI_Iexscan, data, into, 9, MPI_INT, MPI_SUM, world);
    BOTH(MPI_Reduce_scatter, MPI_Ireduce_scatter, data, into, counts, MPI_INT, MPI_SUM, world);
    BOTH(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, data, into, 4, MPI_INT, MPI_SUM,
         world);
    BOTH(MPI_Gather, MPI_Igather, sent, 3, elsewhere, into, 3, at_root, root, world);
    BOTH(MPI_Gatherv, MPI_Igatherv, sent, counts[rank], elsewhere, into, counts, places, at_root,
         root, world);
    BOTH(MPI_Scatter, MPI_Iscatter, data, 4, at_root, received, 4, elsewhere, root, world);
    BOTH(MPI_Scatterv, MPI_Iscatterv, data, counts, places, at_root, received, counts[rank],
         elsewhere, root, world);
    BOTH(MPI_Allgather, MPI_Iallgather, MPI_IN_PLACE, 99, none, into, 5, MPI_INT, world);
    BOTH(MPI_Allgatherv, MPI_Iallgatherv, data, counts[rank], MPI_INT, into, counts, places,
         MPI_INT, world);
    CHECK(into[18] == 202);
    BOTH(MPI_Alltoall, MPI_Ialltoall, data, 3, MPI_INT, into, 3, MPI_INT, world);
    BOTH(MPI_Alltoallv, MPI_Ialltoallv, data, twos, places, MPI_INT, into, twos, places, MPI_INT,
         world);
    CHECK(into[17] == 200 + 8 * rank + 1);
    BOTH(MPI_Alltoallw, MPI_Ialltoallw, data, twos, places, types, into, twos, places, own_type,
         world);
}

/* MPI deletes the attributes of MPI_COMM_SELF as the first step of its MPI_Finalize. */
static int leave(MPI_Comm self, int key, void *value, void *state) {
    (void)self, (void)key, (void)value, (void)state;
    puts("finalizing");
    fflush(stdout);
    _exit(0);
}

int main(int count, char **arguments) {
    const char *task = arguments[1];
    const int chosen = count > 2 ? atoi(arguments[2]) : -1;
    int provided;
    if (strcmp(task, "calls") == 0) {
        MPI_Init_thread(&count, &arguments, MPI_THREAD_FUNNELED, &provided);
    } else {
        MPI_Init(&count, &arguments);
    }
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    left = (rank + size - 1) % size;
    right = (rank + 1) % size;
    for (int index = 0; index < 64; index++) {
        data[index] = 100 * rank + index;
    }

    if (strcmp(task, "calls") == 0) {
        point_to_point(MPI_COMM_WORLD);
        collectives(MPI_COMM_WORLD);
    } else {
        ring();
    }
    const int outlive = strcmp(task, "outlive") == 0;
    if (outlive) {
        int key;
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, leave, &key, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    }
    if (rank == chosen && (outlive || strcmp(task, "die") == 0)) {
        raise(SIGKILL);
    }
    /* To the others' wrappers, such a rank is as silent as a dead one that nobody has noticed. */
    return rank == chosen && strcmp(task, "vanish") == 0 ? PMPI_Finalize() : MPI_Finalize();
}
