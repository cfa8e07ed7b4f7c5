/* Stands for a symbolic link to `canele` in a wheel, which can hold none. Unlike a script, it passes on the name that
 * it was run by, and the environment byte for byte. */
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    (void)argc;
    static char path[PATH_MAX + sizeof "canele"];
    if (readlink("/proc/self/exe", path, PATH_MAX) < 0) {
        perror("canele: cannot read /proc/self/exe");
        return 126;
    }
    strcpy(strrchr(path, '/') + 1, "canele");
    execv(path, argv);
    fprintf(stderr, "canele: cannot run %s: %m; install the wheel again\n", path);
    return 127;
}
