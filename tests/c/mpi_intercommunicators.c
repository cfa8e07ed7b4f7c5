/* Inter-communicators and the rarer constructors, on 5 ranks. The two groups are ranks 3, 0 and ranks 4, 2, 1. */
#include <pthread.h>

#include "mpi_check.h"

#define I(...) ((int[]){__VA_ARGS__})
#define IS_FEW (rank % 3 == 0)

static int rank_in(MPI_Comm comm) {
    int result;
    MPI_Comm_rank(comm, &result);
    return result;
}

static int compared(MPI_Comm first, MPI_Comm second) {
    int result;
    MPI_Comm_compare(first, second, &result);
    return result;
}

/* The ranks in the world of a group's members, as the digits after a 9. It frees the group. */
static int digits(MPI_Group group) {
    MPI_Group world;
    int size, result = 9;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_size(group, &size);
    for (int i = 0, member; i < size; i++) {
        MPI_Group_translate_ranks(group, 1, &i, world, &member);
        result = 10 * result + member;
    }
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    return result;
}

static int local(MPI_Comm comm) {
    MPI_Group group;
    MPI_Comm_group(comm, &group);
    return digits(group);
}

static int remote(MPI_Comm comm) {
    MPI_Group group;
    MPI_Comm_remote_group(comm, &group);
    return digits(group);
}

static MPI_Group part_of(MPI_Comm comm, int count, const int *members) {
    MPI_Group whole, part;
    MPI_Comm_group(comm, &whole);
    MPI_Group_incl(whole, count, members, &part);
    MPI_Group_free(&whole);
    return part;
}

/* Everybody sends its rank to all whom it can address, and checks each wildcard's source. */
static void talk(MPI_Comm comm) {
    int inter, peers, own = rank_in(comm), seen = 0;
    MPI_Request requests[5];
    MPI_Comm_test_inter(comm, &inter);
    (inter ? MPI_Comm_remote_size : MPI_Comm_size)(comm, &peers);
    for (int i = 0; i < peers; i++) MPI_Isend(&own, 1, MPI_INT, i, 0, comm, &requests[i]);
    for (int i = 0, got; i < peers; i++) {
        MPI_Status status;
        MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status);
        CHECK(got == status.MPI_SOURCE);
        seen |= 1 << got;
    }
    MPI_Waitall(peers, requests, MPI_STATUSES_IGNORE);
    CHECK(seen == (1 << peers) - 1);
}

static MPI_Comm joined(void) {
    MPI_Comm side, inter;
    MPI_Comm_split(WORLD, IS_FEW, -rank, &side);
    /* Only the leaders, ranks 0 and 2, need know the rest. */
    int leads = rank == 0 || rank == 2;
    MPI_Intercomm_create(side, 1, leads ? WORLD : MPI_COMM_NULL, leads ? 2 - rank : -7, 5, &inter);
    MPI_Comm_free(&side);
    return inter;
}

static void ranks_name_the_remote_group(void) {
    MPI_Request request;
    int got = -1, size, found;
    MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 5, WORLD, &request);
    MPI_Comm inter = joined(), copy;
    MPI_Test(&request, &found, MPI_STATUS_IGNORE);
    MPI_Comm_size(inter, &size);
    CHECK(!found && size == (IS_FEW ? 2 : 3) && rank_in(inter) == I(1, 2, 1, 0, 0)[rank]);
    CHECK(local(inter) == (IS_FEW ? 930 : 9421) && remote(inter) == (IS_FEW ? 9421 : 930));
    MPI_Send(&rank, 1, MPI_INT, rank, 5, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    talk(inter);
    MPI_Comm_dup(inter, &copy);
    CHECK(compared(inter, copy) == MPI_CONGRUENT && compared(inter, WORLD) == MPI_UNEQUAL);
    talk(copy);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&inter);
}

static void merging_puts_the_high_group_last(void) {
    MPI_Comm inter = joined(), merged;
    for (int way = 0; way < 3; way++) {
        MPI_Intercomm_merge(inter, way == 2 ? 1 : 7 * (IS_FEW == way), &merged);
        int order = local(merged), highest;
        MPI_Allreduce(&order, &highest, 1, MPI_INT, MPI_MAX, merged);
        CHECK(order == highest && ((way != 1 && order == 930421) || (way != 0 && order == 942130)));
        talk(merged);
        MPI_Comm_free(&merged);
    }
    MPI_Comm_free(&inter);
}

static void both_groups_are_split(void) {
    MPI_Comm inter = joined(), part;
    /* Color 1 has nobody in the smaller group. */
    MPI_Comm_split(inter, I(0, 0, 1, MPI_UNDEFINED, 0)[rank], rank, &part);
    CHECK((part == MPI_COMM_NULL) == (rank == 2 || rank == 3));
    if (part != MPI_COMM_NULL) {
        CHECK(local(part) == (IS_FEW ? 90 : 914) && remote(part) == (IS_FEW ? 914 : 90));
        talk(part);
        MPI_Comm_free(&part);
    }
    MPI_Comm_split(inter, 0, IS_FEW ? 0 : rank, &part);
    CHECK(compared(inter, part) == MPI_SIMILAR);
    MPI_Comm_free(&part);
    MPI_Comm_split_type(inter, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &part);
    CHECK(compared(inter, part) == MPI_CONGRUENT);
    MPI_Comm_free(&part);

    MPI_Group group = part_of(inter, IS_FEW ? 1 : 2, IS_FEW ? I(0) : I(2, 1));
    MPI_Comm_create(inter, group, &part);
    CHECK((part == MPI_COMM_NULL) == (rank == 0 || rank == 4));
    if (part != MPI_COMM_NULL) {
        CHECK(local(part) == (IS_FEW ? 93 : 912) && remote(part) == (IS_FEW ? 912 : 93));
        MPI_Comm_free(&part);
    }
    MPI_Comm_create(inter, IS_FEW ? MPI_GROUP_EMPTY : group, &part);
    CHECK(part == MPI_COMM_NULL);
    MPI_Group_free(&group);
    MPI_Comm_free(&inter);
}

static void groups_alone_make_communicators(void) {
    MPI_Group few = part_of(WORLD, 2, I(3, 0)), many = part_of(WORLD, 3, I(4, 2, 1));
    MPI_Comm comm, inter = joined();
    MPI_Errhandler handler;
    /* The others take no part. */
    if (!IS_FEW) {
        MPI_Comm_create_group(WORLD, many, 3, &comm);
        CHECK(local(comm) == 9421);
        talk(comm);
        MPI_Comm_free(&comm);
        MPI_Comm_create_group(WORLD, few, 3, &comm);
        CHECK(comm == MPI_COMM_NULL);
    }
    MPI_Intercomm_create_from_groups(IS_FEW ? few : many, IS_FEW ? 0 : 2, IS_FEW ? many : few, IS_FEW ? 2 : 0, "sides",
                                     MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    MPI_Comm_get_errhandler(comm, &handler);
    CHECK(compared(comm, inter) == MPI_CONGRUENT && handler == MPI_ERRORS_RETURN);
    talk(comm);
    MPI_Comm_free(&comm);
    MPI_Comm_free(&inter);
    MPI_Group_free(&few);
    MPI_Group_free(&many);
}

static void many_duplicates_may_be_under_way(void) {
    enum { N = 40 };
    MPI_Comm parents[2] = {WORLD, joined()}, comms[N];
    MPI_Request requests[N];
    int token = 0;
    /* Nobody waits in the call, and the two parents' calls may be in any order. */
    if (rank > 0) MPI_Recv(&token, 1, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < N; i++) {
        int place = i ^ rank % 2;
        MPI_Comm_idup(parents[place % 2], &comms[place], &requests[place]);
    }
    MPI_Comm_set_errhandler(comms[0], MPI_ERRORS_RETURN);
    if (rank == 0) FAILS(MPI_ERR_COMM, MPI_Send(&token, 1, MPI_INT, 0, 0, comms[0]));
    if (next > 0) MPI_Ssend(&token, 1, MPI_INT, next, 0, WORLD);
    MPI_Comm_free(&parents[1]);
    MPI_Waitall(N, requests, MPI_STATUSES_IGNORE);
    /* No two share their messages. */
    int values[N];
    for (int i = 0; i < N; i++) {
        values[i] = i;
        MPI_Isend(&values[i], 1, MPI_INT, rank > 0 ? MPI_PROC_NULL : 1 + i % 2, 0, comms[i], &requests[i]);
    }
    for (int i = N - 1; i >= 0 && rank == 1; i--) {
        MPI_Recv(&token, 1, MPI_INT, MPI_ANY_SOURCE, 0, comms[i], MPI_STATUS_IGNORE);
        CHECK(token == i);
    }
    MPI_Waitall(N, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < N; i++) MPI_Comm_free(&comms[i]);
}

static void *make_communicators(void *argument) {
    int tag = (int)(long)argument;
    MPI_Group all = part_of(WORLD, 5, I(0, 1, 2, 3, 4));
    for (int round = 0; round < 5; round++) {
        MPI_Comm comms[3];
        MPI_Request request;
        MPI_Comm_create_group(WORLD, all, tag, &comms[0]);
        MPI_Comm_idup(comms[0], &comms[1], &request);
        MPI_Comm_split(comms[0], 0, -rank, &comms[2]);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int i = 0, sum; i < 3; i++) {
            MPI_Allreduce(&tag, &sum, 1, MPI_INT, MPI_SUM, comms[i]);
            CHECK(sum == 5 * tag);
            MPI_Comm_free(&comms[i]);
        }
    }
    MPI_Group_free(&all);
    return NULL;
}

static void threads_make_communicators_at_once(void) {
    pthread_t threads[3];
    int level;
    MPI_Query_thread(&level);
    CHECK(level == MPI_THREAD_MULTIPLE);
    for (long i = 0; i < LENGTH(threads); i++) pthread_create(&threads[i], NULL, make_communicators, (void *)i);
    for (int i = 0; i < LENGTH(threads); i++) pthread_join(threads[i], NULL);
}

static void mistakes(void) {
    MPI_Comm inter = joined(), world, made;
    MPI_Group group = part_of(WORLD, 1, I(0));
    int size;
    MPI_Comm_dup(WORLD, &world);
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_COMM, MPI_Comm_remote_size(world, &size));
    FAILS(MPI_ERR_COMM, MPI_Intercomm_merge(world, 0, &made));
    FAILS(MPI_ERR_COMM, MPI_Cart_create(inter, 1, I(1), I(0), 0, &made));
    FAILS(MPI_ERR_COMM, MPI_Comm_create_group(inter, group, 0, &made));
    FAILS(MPI_ERR_TAG, MPI_Comm_create_group(world, group, MPI_ANY_TAG, &made));
    FAILS(MPI_ERR_RANK, MPI_Send(&size, 1, MPI_INT, IS_FEW ? 3 : 2, 0, inter));
    FAILS(MPI_ERR_RANK, MPI_Intercomm_create(world, 5, world, 0, 0, &made));
    /* What only the leader can see fails at every member. */
    FAILS(MPI_ERR_RANK, MPI_Intercomm_create(world, 0, world, 5, 0, &made));
    FAILS(MPI_ERR_COMM, MPI_Intercomm_create(world, 0, world, 0, 0, &made));
    FAILS(MPI_ERR_GROUP, MPI_Comm_create_from_group(MPI_GROUP_NULL, "", MPI_INFO_NULL, MPI_ERRORS_RETURN, &made));
    CHECK(made == MPI_COMM_NULL);
    MPI_Group_free(&group);
    MPI_Comm_free(&world);
    MPI_Comm_free(&inter);
}

MAIN(CASE(ranks_name_the_remote_group), CASE(merging_puts_the_high_group_last), CASE(both_groups_are_split),
     CASE(groups_alone_make_communicators), CASE(many_duplicates_may_be_under_way),
     CASE(threads_make_communicators_at_once), CASE(mistakes))
