/* Two ranks make calls of every shape. Where the standard ignores an argument, it gets rubbish. */
#include <assert.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>

#define WORLD MPI_COMM_WORLD
#ifdef MPI_ABI
/* MPICH translates every handle, significant or not. */
#define NO_TYPE MPI_DATATYPE_NULL
#else
#define NO_TYPE ((MPI_Datatype)(intptr_t)0x1234)
#endif
#define NO_DATA (void *)8, 77777, NO_TYPE
#define NO_VECTOR (void *)8, (int *)8, (int *)8, NO_TYPE

static int rank, other, out[100], in[100];

static void point_to_point(void) {
    MPI_Request requests[2];
    MPI_Status status;
    MPI_Datatype strided;
    for (int i = 0; i < 3; i++) {
        if (rank == 0) MPI_Send(out, 10, MPI_INT, 1, 0, WORLD);
        if (rank == 1) MPI_Recv(in, 100, MPI_INT, 0, 0, WORLD, i ? MPI_STATUS_IGNORE : &status);
    }
    assert(rank == 0 || (status.MPI_SOURCE == 0 && in[9] == 9));
    MPI_Send(out, 10, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Recv(in, 10, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_STATUS_IGNORE);

    MPI_Irecv(in, 5, MPI_DOUBLE, other, 0, WORLD, &requests[0]);
    MPI_Isend(out, 5, MPI_DOUBLE, other, 0, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Sendrecv(out, 2, MPI_INT, other, 0, in, 50, MPI_INT, other, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv_replace(in, 3, MPI_INT, other, 0, other, 0, WORLD, &status);

    /* Seven integers do not fill a whole number of these. */
    MPI_Message message;
    MPI_Type_vector(3, 1, 2, MPI_INT, &strided), MPI_Type_commit(&strided);
    MPI_Issend(out, 7, MPI_INT, other, 0, WORLD, &requests[0]);
    MPI_Mprobe(other, 0, WORLD, &message, &status);
    MPI_Mrecv(in, 4, strided, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);

    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    assert(MPI_Ssend(out, 1, MPI_DATATYPE_NULL, other, 0, WORLD) != MPI_SUCCESS);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

static void collectives(void) {
    const int counts[] = {2, 5}, places[] = {0, 10}, even[] = {3, 3};
    int sum = rank + 1;
    MPI_Request request;
    MPI_Barrier(WORLD);
    MPI_Bcast(in, 6, MPI_INT, 0, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD), assert(sum == 3);
    MPI_Reduce(rank ? out : MPI_IN_PLACE, rank ? NULL : in, 4, MPI_INT, MPI_SUM, 0, WORLD);
    if (rank == 0) {
        MPI_Gather(MPI_IN_PLACE, 77777, NO_TYPE, in, 3, MPI_INT, 0, WORLD);
        MPI_Gatherv(MPI_IN_PLACE, 77777, NO_TYPE, in, counts, places, MPI_INT, 0, WORLD);
        MPI_Scatter(out, 4, MPI_INT, MPI_IN_PLACE, 77777, NO_TYPE, 0, WORLD);
        MPI_Scatterv(out, counts, places, MPI_INT, MPI_IN_PLACE, 77777, NO_TYPE, 0, WORLD);
    } else {
        MPI_Gather(out, 3, MPI_INT, NO_DATA, 0, WORLD);
        MPI_Gatherv(out, 5, MPI_INT, NO_VECTOR, 0, WORLD);
        MPI_Scatter(NO_DATA, in, 4, MPI_INT, 0, WORLD);
        MPI_Scatterv(NO_VECTOR, in, 5, MPI_INT, 0, WORLD);
    }
    MPI_Allgather(MPI_IN_PLACE, 77777, NO_TYPE, in, 7, MPI_INT, WORLD);
    MPI_Allgatherv(MPI_IN_PLACE, 77777, NO_TYPE, in, counts, places, MPI_INT, WORLD);
    MPI_Alltoall(MPI_IN_PLACE, 77777, NO_TYPE, in, 2, MPI_INT, WORLD);
    MPI_Alltoallv(out, even, places, MPI_INT, in, even, places, MPI_INT, WORLD);
    MPI_Alltoallv(MPI_IN_PLACE, NULL, NULL, NO_TYPE, in, even, places, MPI_INT, WORLD);
    MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_SUM, WORLD);
    MPI_Iallreduce(out, in, 9, MPI_INT, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void windows(void) {
    MPI_Win window;
    MPI_Comm node;
    MPI_Aint size;
    int *own, *theirs, unit;
    MPI_Win_allocate(400, 4, MPI_INFO_NULL, WORLD, &own, &window);
    MPI_Win_fence(0, window);
    MPI_Put(out, 8, MPI_INT, other, 0, 8, MPI_INT, window);
    MPI_Win_fence(0, window), assert(own[7] == 7);
    MPI_Get(in, 2, MPI_INT, other, 0, 2, MPI_INT, window);
    MPI_Accumulate(out, 3, MPI_INT, other, 10, 3, MPI_INT, MPI_SUM, window);
    MPI_Get_accumulate(NO_DATA, in + 10, 4, MPI_INT, other, 20, 4, MPI_INT, MPI_NO_OP, window);
    MPI_Win_fence(0, window), MPI_Win_free(&window);

    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Win_allocate_shared(64 << rank, 4, MPI_INFO_NULL, node, &own, &window);
    MPI_Win_shared_query(window, other, &size, &unit, &theirs);
    MPI_Win_lock_all(0, window), *own = 40 + rank, MPI_Win_sync(window);
    MPI_Barrier(node), MPI_Win_sync(window), assert(*theirs == 40 + other);
    MPI_Win_unlock_all(window), MPI_Win_free(&window);
}

/* Each rank is a group of its own. A root there is MPI_ROOT, and has no part of its own. */
static void between_groups(void) {
    const int root = rank ? 0 : MPI_ROOT;
    MPI_Comm both;
    MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, other, 0, &both);
    MPI_Bcast(in, 6, MPI_INT, root, both);
    MPI_Reduce(out, in, 4, MPI_INT, MPI_SUM, root, both);
    if (rank == 0) {
        MPI_Gather(NO_DATA, in, 3, MPI_INT, root, both);
        MPI_Scatter(out, 5, MPI_INT, NO_DATA, root, both);
    } else {
        MPI_Gather(out, 3, MPI_INT, NO_DATA, root, both);
        MPI_Scatter(NO_DATA, in, 5, MPI_INT, root, both);
    }
    MPI_Alltoall(out, 2, MPI_INT, in, 2, MPI_INT, both);
}

/* The libraries give these two each other's values. */
static void from_anyone_and_nobody(void) {
    MPI_Request requests[2];
    MPI_Irecv(in, 7, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, &requests[0]);
    MPI_Irecv(in + 7, 50, MPI_INT, MPI_PROC_NULL, 1, WORLD, &requests[1]);
    MPI_Sendrecv(out, 7, MPI_INT, other, 1, in + 60, 9, MPI_INT, MPI_PROC_NULL, 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

/* The library makes collective calls of its own inside these. */
static void files(void) {
    MPI_File file;
    MPI_Request request;
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_set_atomicity(file, 0), MPI_File_preallocate(file, 200);
    MPI_File_write_at_all_begin(file, 100 * rank, out, 5, MPI_INT);
    MPI_File_write_at_all_end(file, out, MPI_STATUS_IGNORE);
    MPI_File_read_all_begin(file, in, 2, MPI_INT);
    MPI_File_read_all_end(file, in, MPI_STATUS_IGNORE);
    MPI_File_iread_at(file, 100 * rank, in, 4, MPI_INT, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE), assert(in[3] == 3);
    MPI_File_close(&file);
}

int main(int argc, char **argv) {
    for (int i = 0; i < 100; i++) out[i] = i;
    MPI_Init(NULL, NULL), MPI_Comm_rank(WORLD, &rank), other = 1 - rank;
    if (argc == 1) point_to_point(), collectives(), windows();
    if (argc == 2) between_groups(), from_anyone_and_nobody(), files();
    return MPI_Finalize();
}
