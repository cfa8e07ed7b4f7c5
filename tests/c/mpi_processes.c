/* Spawning, ports, names and joining. A spawned copy of this program plays the role that follows `--role`. */
#define _GNU_SOURCE
#include <dirent.h>
#include <libgen.h>
#include <limits.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "mpi_check.h"

#define SELF MPI_COMM_SELF
#define ROLE(...) ((char *[]){"--role", __VA_ARGS__, NULL})
#define IGNORED MPI_STATUS_IGNORE

enum { LONG = 300000 };

static char program[PATH_MAX];
/* What follows the role's name. */
static char **words;
static MPI_Comm parent;

static int rank_in(MPI_Comm comm) {
    int found;
    MPI_Comm_rank(comm, &found);
    return found;
}

static int size_of(MPI_Comm comm) {
    int found;
    MPI_Comm_size(comm, &found);
    return found;
}

static int remote_size_of(MPI_Comm comm) {
    int found;
    MPI_Comm_remote_size(comm, &found);
    return found;
}

static int attribute(int key) {
    int *value, is_set;
    MPI_Comm_get_attr(WORLD, key, &value, &is_set);
    return is_set ? *value : -1;
}

static MPI_Info info_of(const char *key, const char *value) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

static MPI_Comm spawn(MPI_Comm comm, int count, char **role) {
    MPI_Comm children;
    MPI_Comm_spawn(program, role, count, MPI_INFO_NULL, 0, comm, &children, MPI_ERRCODES_IGNORE);
    return children;
}

static void returning_errors(int on) {
    MPI_Comm_set_errhandler(WORLD, on ? MPI_ERRORS_RETURN : MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(SELF, on ? MPI_ERRORS_RETURN : MPI_ERRORS_ARE_FATAL);
}

static int entries_of(const char *path) {
    int count = 0;
    DIR *directory = opendir(path);
    while (readdir(directory)) count++;
    closedir(directory);
    return count;
}

/* Each process of one group swaps a short and a long message with each of the other, all at once. */
static void converse(MPI_Comm inter) {
    int own = rank_in(inter), others = remote_size_of(inter);
    for (int count = 1; count <= LONG; count += LONG - 1) {
        MPI_Request requests[2 * others];
        int *in[others];
        for (int other = 0; other < others; other++) {
            MPI_Isend(INTS(count, i + 7 * own + other), count, MPI_INT, other, 5, inter, &requests[2 * other]);
            MPI_Irecv(in[other] = INTS(count, -1), count, MPI_INT, other, 5, inter, &requests[2 * other + 1]);
        }
        MPI_Waitall(2 * others, requests, MPI_STATUSES_IGNORE);
        for (int other = 0; other < others; other++) HOLDS(in[other], count, i + 7 * other + own);
    }
}

static void converse_and_part(MPI_Comm inter) {
    converse(inter);
    MPI_Comm_disconnect(&inter);
    CHECK(inter == MPI_COMM_NULL);
}

/* ---- Spawning ---- */

static void talker(void) {
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Comm_get_name(parent, name, &length);
    CHECK(!strcmp(name, "MPI_COMM_PARENT") && attribute(MPI_UNIVERSE_SIZE) >= ranks + remote_size_of(parent));
    converse_and_part(parent);
    MPI_Comm_get_parent(&parent);
    CHECK(parent == MPI_COMM_NULL);
}

static void parents_and_children_talk(void) {
    MPI_Comm children;
    int root = ranks - 1, is_root = rank == root, codes[] = {-1, -1, -1};
    MPI_Comm_get_parent(&parent);
    CHECK(parent == MPI_COMM_NULL && attribute(MPI_UNIVERSE_SIZE) >= ranks && attribute(MPI_APPNUM) <= 0);
    MPI_Comm_spawn(is_root ? program : NULL, is_root ? ROLE("talker") : MPI_ARGV_NULL, is_root ? 2 : -1,
                   MPI_INFO_NULL, root, WORLD, &children, codes);
    CHECK(codes[0] == MPI_SUCCESS && codes[1] == MPI_SUCCESS && codes[2] == -1);
    CHECK(rank_in(children) == rank && size_of(children) == ranks && remote_size_of(children) == 2);
    converse_and_part(children);
}

static void reporter(void) {
    char report[2 * PATH_MAX], directory[PATH_MAX];
    snprintf(report, sizeof report, "%d/%d %d [%s] %s %s", rank, ranks, attribute(MPI_APPNUM), words[0],
             getenv("COLOUR") ? getenv("COLOUR") : "-", strcmp(getcwd(directory, PATH_MAX), "/") ? "-" : "/");
    MPI_Send(report, strlen(report) + 1, MPI_CHAR, 0, 0, parent);
    MPI_Comm_disconnect(&parent);
}

static void each_program_has_its_own_arguments_and_keys(void) {
    char copies[2][PATH_MAX], path[PATH_MAX + 16], report[2 * PATH_MAX];
    snprintf(path, sizeof path, "/nowhere:%s", dirname(strcpy(copies[0], program)));
    char *commands[] = {program, basename(strcpy(copies[1], program)), program};
    char **arguments[] = {ROLE("reporter", ":"), ROLE("reporter", "two words"), ROLE("reporter", "")};
    MPI_Info infos[] = {info_of("wdir", "/"), info_of("path", path), info_of("soft", "1:9:4")};
    MPI_Info_set(infos[1], "env", "SHAPE=round\nCOLOUR=a=b");
    MPI_Info_set(infos[1], "host", "localhost");
    MPI_Info_set(infos[2], "appnum", "9");
    int codes[5];
    MPI_Comm children;
    MPI_Comm_spawn_multiple(3, commands, arguments, (int[]){2, 1, 2}, infos, 0, WORLD, &children, codes);
    for (int i = 0; i < 5; i++) CHECK(class_of(codes[i]) == (i < 4 ? MPI_SUCCESS : MPI_ERR_SPAWN));
    const char *expected[] = {"0/4 0 [:] - /", "1/4 0 [:] - /", "2/4 1 [two words] a=b -", "3/4 9 [] - -"};
    for (int child = 0; rank == 0 && child < 4; child++) {
        MPI_Recv(report, sizeof report, MPI_CHAR, child, 0, children, IGNORED);
        CHECK(!strcmp(report, expected[child]));
    }
    MPI_Comm_disconnect(&children);
    for (int i = 0; i < 3; i++) MPI_Info_free(&infos[i]);
}

static void a_spawn_that_fails_is_an_error_and_the_job_goes_on(void) {
    char text[MPI_MAX_ERROR_STRING];
    int codes[] = {-1, -1}, length;
    MPI_Comm children = WORLD;
    returning_errors(1);
    int code = MPI_Comm_spawn("./no-such-program", MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, WORLD, &children, codes);
    MPI_Error_string(code, text, &length);
    CHECK(class_of(code) == MPI_ERR_SPAWN && strstr(text, "no-such-program") && children == MPI_COMM_NULL);
    CHECK(class_of(codes[0]) == MPI_ERR_SPAWN && class_of(codes[1]) == MPI_ERR_SPAWN);
    FAILS(MPI_ERR_SPAWN, MPI_Comm_spawn("true", MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, WORLD, &children, codes));

    MPI_Info nowhere = info_of("wdir", "/nowhere"), odd = info_of("soft", "some");
    FAILS(MPI_ERR_SPAWN, MPI_Comm_spawn(program, ROLE("talker"), 1, nowhere, 0, WORLD, &children, codes));
    FAILS(MPI_ERR_INFO_VALUE, MPI_Comm_spawn(program, ROLE("talker"), 1, odd, 0, WORLD, &children, codes));
    FAILS(MPI_ERR_ARG, MPI_Comm_spawn(NULL, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &children, codes));
    FAILS(MPI_ERR_ARG, MPI_Comm_spawn(program, MPI_ARGV_NULL, -1, MPI_INFO_NULL, 0, WORLD, &children, codes));
    FAILS(MPI_ERR_ARG, MPI_Comm_spawn(program, MPI_ARGV_NULL, 0, MPI_INFO_NULL, 0, WORLD, &children, codes));
    FAILS(MPI_ERR_ROOT, MPI_Comm_spawn(program, MPI_ARGV_NULL, 1, MPI_INFO_NULL, ranks, WORLD, &children, codes));
    FAILS(MPI_ERR_ARG, MPI_Comm_spawn_multiple(0, NULL, MPI_ARGVS_NULL, NULL, NULL, 0, WORLD, &children, codes));
    children = WORLD;
    FAILS(MPI_ERR_COMM, MPI_Comm_disconnect(&children));
    MPI_Info_free(&nowhere), MPI_Info_free(&odd);
    returning_errors(0);
    converse_and_part(spawn(WORLD, 1, ROLE("talker")));
}

/* The first rank of `side` is with `other` in `peers`. No other of its processes has met any of the other side. */
static void meet_strangers(MPI_Comm side, MPI_Comm peers, int other, int sizes) {
    MPI_Comm inter, merged;
    MPI_Intercomm_create(side, 0, peers, other, 3, &inter);
    converse(inter);
    MPI_Intercomm_merge(inter, 0, &merged);
    int *sum = INTS(LONG, 0), size = size_of(merged);
    MPI_Allreduce(INTS(LONG, i + rank_in(merged)), sum, LONG, MPI_INT, MPI_SUM, merged);
    HOLDS(sum, LONG, i * size + size * (size - 1) / 2);
    CHECK(size == sizes);
    MPI_Comm_disconnect(&inter);
    /* They are still connected by the other. */
    MPI_Barrier(merged);
    MPI_Comm_disconnect(&merged);
}

static void cousin(void) {
    MPI_Comm merged, all, both;
    int is_elder = !strcmp(words[0], "elder");
    MPI_Intercomm_merge(parent, 1, &merged);
    /* The elder job and its parent meet the younger job. */
    MPI_Intercomm_create(is_elder ? merged : WORLD, 0, merged, 0, 4, &both);
    MPI_Intercomm_merge(both, !is_elder, &all);
    meet_strangers(WORLD, all, is_elder ? 3 : 1, 4);
    if (is_elder) meet_strangers(WORLD, merged, 0, 2 + atoi(words[1]));
    MPI_Comm_free(&both), MPI_Comm_free(&all), MPI_Comm_free(&merged);
    MPI_Comm_disconnect(&parent);
}

static void processes_that_never_connected_meet_through_a_third(void) {
    MPI_Comm jobs[2], merged[2] = {MPI_COMM_NULL}, both, all;
    char size[16];
    sprintf(size, "%d", ranks);
    if (rank == 0) {
        for (int i = 0; i < 2; i++) {
            jobs[i] = spawn(SELF, 2, ROLE("cousin", i ? "younger" : "elder", size));
            MPI_Intercomm_merge(jobs[i], 0, &merged[i]);
        }
        MPI_Intercomm_create(merged[0], 0, merged[1], 1, 4, &both);
        MPI_Intercomm_merge(both, 0, &all);
    }
    meet_strangers(WORLD, merged[0], 1, ranks + 2);
    if (rank == 0) {
        MPI_Comm_free(&both), MPI_Comm_free(&all);
        for (int i = 0; i < 2; i++) MPI_Comm_free(&merged[i]), MPI_Comm_disconnect(&jobs[i]);
    }
}

static void ancestor(void) {
    converse_and_part(spawn(WORLD, 1, ROLE("talker")));
    converse_and_part(parent);
}

static void children_spawn_too(void) { converse_and_part(spawn(WORLD, 2, ROLE("ancestor"))); }

static void forgetful(void) {
    MPI_Request request;
    MPI_Isend(INTS(LONG, i), LONG, MPI_INT, 0, 0, parent, &request);
    MPI_Request_free(&request);
    MPI_Comm_disconnect(&parent);
}

static void disconnecting_delivers_what_both_ends_have_forgotten(void) {
    MPI_Comm child = spawn(SELF, 1, ROLE("forgetful"));
    MPI_Request request;
    int *in = INTS(LONG, -1);
    MPI_Irecv(in, LONG, MPI_INT, 0, 0, child, &request);
    MPI_Request_free(&request);
    MPI_Comm_disconnect(&child);
    HOLDS(in, LONG, i);
}

static void hasty(void) {
    int answer = 42;
    MPI_Send(&answer, 1, MPI_INT, 0, 0, parent);
}

static void a_child_may_finalize_without_disconnecting(void) {
    MPI_Comm child = spawn(SELF, 1, ROLE("hasty"));
    int answer = 0;
    returning_errors(1), MPI_Comm_set_errhandler(child, MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_OTHER, MPI_Ssend(&answer, 1, MPI_INT, 0, 0, child));
    MPI_Recv(&answer, 1, MPI_INT, 0, 0, child, IGNORED);
    CHECK(answer == 42);
    returning_errors(0), MPI_Comm_free(&child);
}

/* Waits until the launchers of earlier children have gone, and their threads with them. */
static int descriptors_when_idle(int threads) {
    for (int tries = 0; entries_of("/proc/self/task") > threads && tries < 20000; tries++) usleep(1000);
    CHECK(entries_of("/proc/self/task") <= threads);
    return entries_of("/proc/self/fd");
}

static void disconnecting_gives_back_descriptors_and_threads(void) {
    if (rank != 0) return;
    converse_and_part(spawn(SELF, 2, ROLE("talker")));
    /* A thread that waits for sockets may yet start, and it has two descriptors. */
    int threads = entries_of("/proc/self/task") + 2, before = descriptors_when_idle(threads);
    for (int round = 0; round < 6; round++) converse_and_part(spawn(SELF, 2, ROLE("talker")));
    CHECK(descriptors_when_idle(threads) <= before + 2);
}

/* ---- Ports and names ---- */

static void caller(void) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm server;
    MPI_Comm_disconnect(&parent);
    MPI_Lookup_name(words[0], MPI_INFO_NULL, port);
    for (int round = 0; round < 10; round++) {
        MPI_Comm_connect(port, MPI_INFO_NULL, ranks - 1, WORLD, &server);
        converse_and_part(server);
    }
}

static void jobs_that_have_parted_connect_again_by_a_published_name(void) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm client;
    if (rank == 0) MPI_Open_port(MPI_INFO_NULL, port), MPI_Publish_name("ocean/1", MPI_INFO_NULL, port);
    client = spawn(WORLD, 2, ROLE("caller", "ocean/1"));
    MPI_Comm_disconnect(&client);
    for (int round = 0; round < 10; round++) {
        MPI_Comm_accept(rank == 0 ? port : NULL, MPI_INFO_NULL, 0, WORLD, &client);
        converse_and_part(client);
    }
    if (rank == 0) MPI_Unpublish_name("ocean/1", MPI_INFO_NULL, port), MPI_Close_port(port);
}

static void parts_of_one_job_connect_and_know_each_other(void) {
    if (ranks < 2) return;
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm part, inter, merged;
    int likeness;
    MPI_Comm_split(WORLD, rank > 0, 0, &part);
    if (rank == 0) MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, WORLD);
    (rank == 0 ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, part, &inter);
    MPI_Intercomm_merge(inter, rank > 0, &merged);
    MPI_Comm_compare(merged, WORLD, &likeness);
    CHECK(likeness == MPI_CONGRUENT);
    converse_and_part(inter);
    MPI_Comm_disconnect(&merged), MPI_Comm_disconnect(&part);
    if (rank == 0) MPI_Close_port(port);
}

static void bad_ports_and_names_are_errors(void) {
    char port[MPI_MAX_PORT_NAME], found[MPI_MAX_PORT_NAME], service[32];
    MPI_Comm inter;
    MPI_Info brief = info_of("timeout", "0.02"), vague = info_of("timeout", "soon");
    sprintf(service, "service %d", rank);
    returning_errors(1);
    MPI_Open_port(MPI_INFO_NULL, port);
    FAILS(MPI_ERR_PORT, MPI_Comm_connect("harbour", MPI_INFO_NULL, 0, WORLD, &inter));
    FAILS(MPI_ERR_PORT, MPI_Comm_accept("harbour", MPI_INFO_NULL, 0, WORLD, &inter));
    FAILS(MPI_ERR_PORT, MPI_Comm_connect(port, brief, 0, WORLD, &inter));
    /* The caller that has given up is not taken for one that waits. */
    FAILS(MPI_ERR_PORT, MPI_Comm_accept(port, brief, 0, WORLD, &inter));
    FAILS(MPI_ERR_INFO_VALUE, MPI_Comm_accept(port, vague, 0, WORLD, &inter));
    FAILS(MPI_ERR_ARG, MPI_Comm_join(-1, &inter));

    FAILS(MPI_ERR_NAME, MPI_Lookup_name(service, MPI_INFO_NULL, found));
    FAILS(MPI_ERR_SERVICE, MPI_Unpublish_name(service, MPI_INFO_NULL, port));
    FAILS(MPI_SUCCESS, MPI_Publish_name(service, MPI_INFO_NULL, port));
    FAILS(MPI_ERR_SERVICE, MPI_Publish_name(service, MPI_INFO_NULL, "another"));
    FAILS(MPI_ERR_SERVICE, MPI_Unpublish_name(service, MPI_INFO_NULL, "another"));
    CHECK(MPI_Lookup_name(service, MPI_INFO_NULL, found) == MPI_SUCCESS && !strcmp(found, port));
    FAILS(MPI_SUCCESS, MPI_Unpublish_name(service, MPI_INFO_NULL, port));
    FAILS(MPI_ERR_NAME, MPI_Lookup_name(service, MPI_INFO_NULL, found));

    MPI_Close_port(port);
    FAILS(MPI_ERR_PORT, MPI_Close_port(port));
    FAILS(MPI_ERR_PORT, MPI_Comm_connect(port, MPI_INFO_NULL, 0, WORLD, &inter));
    MPI_Info_free(&brief), MPI_Info_free(&vague);
    returning_errors(0);
}

/* The socket carries the program's own bytes before and after. */
static void join_over(int socket) {
    MPI_Comm inter;
    char byte = 0;
    CHECK(write(socket, "<", 1) == 1 && read(socket, &byte, 1) == 1 && byte == '<');
    MPI_Comm_join(socket, &inter);
    CHECK(write(socket, ">", 1) == 1 && read(socket, &byte, 1) == 1 && byte == '>');
    CHECK(size_of(inter) == 1 && remote_size_of(inter) == 1);
    close(socket);
    converse_and_part(inter);
}

static void joiner(void) {
    struct sockaddr_in address;
    int line = socket(AF_INET, SOCK_STREAM, 0);
    MPI_Recv(&address, sizeof address, MPI_BYTE, 0, 0, parent, IGNORED);
    MPI_Comm_disconnect(&parent);
    CHECK(!connect(line, (struct sockaddr *)&address, sizeof address));
    join_over(line);
}

static void two_processes_join_over_a_socket(void) {
    MPI_Comm child = spawn(SELF, 1, ROLE("joiner"));
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(!bind(listener, (struct sockaddr *)&address, length) && !listen(listener, 1));
    getsockname(listener, (struct sockaddr *)&address, &length);
    MPI_Send(&address, sizeof address, MPI_BYTE, 0, 0, child);
    MPI_Comm_disconnect(&child);
    join_over(accept(listener, NULL, NULL));
    close(listener);
}

/* ---- Threads ---- */

/* Each thread connects to one of the other job's, and parts from it, while the others do the same. */
struct line {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm comm;
};

static void *reconnect(void *argument) {
    struct line *line = argument;
    for (int round = 0; round < 30; round++) {
        MPI_Comm inter;
        int heard;
        (words ? MPI_Comm_connect : MPI_Comm_accept)(line->port, MPI_INFO_NULL, 0, line->comm, &inter);
        MPI_Sendrecv(&round, 1, MPI_INT, 0, 0, &heard, 1, MPI_INT, 0, 0, inter, IGNORED);
        CHECK(heard == round);
        MPI_Comm_disconnect(&inter);
    }
    return NULL;
}

static void reconnect_in_threads(MPI_Comm other) {
    struct line lines[3];
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) {
        MPI_Comm_dup(SELF, &lines[i].comm);
        if (words) MPI_Recv(lines[i].port, MPI_MAX_PORT_NAME, MPI_CHAR, 0, 0, other, IGNORED);
        else MPI_Open_port(MPI_INFO_NULL, lines[i].port), MPI_Send(lines[i].port, MPI_MAX_PORT_NAME, MPI_CHAR, 0, 0, other);
    }
    MPI_Comm_disconnect(&other);
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, reconnect, &lines[i]);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL), MPI_Comm_free(&lines[i].comm);
}

static void threaded(void) { reconnect_in_threads(parent); }

static void threads_connect_and_part_at_once(void) {
    if (getenv("THREADS")) reconnect_in_threads(spawn(SELF, 1, ROLE("threaded")));
}

/* ---- What whole jobs do, which their tests look at from outside ---- */

/* Spawns two processes in the role that follows, and then waits for a message, or sleeps, or parts. */
static void starter(void) {
    MPI_Comm children = spawn(WORLD, 2, ROLE(words[0], words[1]));
    if (!strcmp(words[1], "waits")) MPI_Recv(NULL, 0, MPI_INT, 0, 0, children, IGNORED);
    if (!strcmp(words[1], "sleeps")) puts("asleep"), fflush(stdout), sleep(100);
    MPI_Comm_disconnect(&children);
}

static void aborter(void) {
    if (rank == 1) MPI_Abort(WORLD, 7);
    sleep(100);
}

static void crasher(void) {
    if (rank == 1) raise(SIGKILL);
    sleep(100);
}

static void sleeper(void) { sleep(100); }

static void lingerer(void) {
    MPI_Comm_disconnect(&parent);
    MPI_Finalize();
    usleep(200000);
    printf("child %d is done\n", rank);
    exit(rank == 1 && !strcmp(words[0], "fails") ? 5 : 0);
}

static void surveyor(void) {
    cpu_set_t processors;
    sched_getaffinity(0, sizeof processors, &processors);
    printf("child %d on %s: universe %d, %d processors\n", rank, getenv("NODE") ? getenv("HOSTNAME") : "this machine",
           attribute(MPI_UNIVERSE_SIZE), CPU_COUNT(&processors));
    MPI_Comm_disconnect(&parent);
}

/* Publishes a port, prints it, and serves one client. */
static void server(void) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm client;
    if (rank == 0) MPI_Open_port(MPI_INFO_NULL, port), MPI_Publish_name("ocean", MPI_INFO_NULL, port), puts(port);
    fflush(stdout);
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &client);
    converse_and_part(client);
}

/* Calls the port that follows, or else the published one. A further word has it die once it is connected. */
static void client(void) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm server;
    if (!words[0]) MPI_Lookup_name("ocean", MPI_INFO_NULL, port);
    MPI_Comm_connect(words[0] ? words[0] : port, MPI_INFO_NULL, 0, WORLD, &server);
    if (words[0] && words[1]) raise(SIGKILL);
    converse_and_part(server);
}

static int play(char **argv) {
    static const struct test_case roles[] = {
        CASE(talker),  CASE(reporter), CASE(cousin),   CASE(ancestor), CASE(forgetful), CASE(hasty),
        CASE(caller),  CASE(joiner),   CASE(threaded), CASE(starter),  CASE(aborter),   CASE(crasher),
        CASE(sleeper), CASE(lingerer), CASE(surveyor), CASE(server),   CASE(client)};
    int provided, role = 0;
    while (strcmp(roles[role].name, argv[2])) role++;
    MPI_Init_thread(NULL, NULL, getenv("THREADS") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    rank = rank_in(WORLD), ranks = size_of(WORLD), words = argv + 3;
    MPI_Comm_get_parent(&parent);
    roles[role].run();
    return MPI_Finalize();
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(parents_and_children_talk),
        CASE(each_program_has_its_own_arguments_and_keys),
        CASE(a_spawn_that_fails_is_an_error_and_the_job_goes_on),
        CASE(processes_that_never_connected_meet_through_a_third),
        CASE(children_spawn_too),
        CASE(disconnecting_delivers_what_both_ends_have_forgotten),
        CASE(a_child_may_finalize_without_disconnecting),
        CASE(disconnecting_gives_back_descriptors_and_threads),
        CASE(jobs_that_have_parted_connect_again_by_a_published_name),
        CASE(parts_of_one_job_connect_and_know_each_other),
        CASE(bad_ports_and_names_are_errors),
        CASE(two_processes_join_over_a_socket),
        CASE(threads_connect_and_part_at_once)};
    if (!realpath("/proc/self/exe", program)) return 1;
    return argc > 2 && !strcmp(argv[1], "--role") ? play(argv) : run_cases(argc, argv, cases, LENGTH(cases));
}
