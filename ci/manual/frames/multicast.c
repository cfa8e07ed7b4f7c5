/* Rank 0's word must reach the other two. */
#include <nm_mcast_interface.h>
#include <string.h>

int main(int argc, char **argv) {
    nm_launcher_init(&argc, argv);
    nm_comm_t comm = nm_comm_world("manual");
    int rank = nm_comm_rank(comm), root = 0, ranks[] = {1, 2}, priorities[] = {5, 0}, n = 2;
    char buffer[8] = "";
    nm_len_t len = sizeof buffer;
    nm_tag_t tag = 1;
    struct nm_data_s data;
    nm_data_contiguous_build(&data, buffer, len);
    if (rank == root) strcpy(buffer, "word");
    /* The manual's lines. */
    nm_mcast_finalize(service);
    nm_launcher_exit();
    return strcmp(buffer, "word") != 0;
}
