/* Times calls through the C library, with the arguments and the output of `wavesmith-bench calls`.
 * The library has no batches. */
#include <stdio.h>
#include <string.h>
#include <time.h>

#include <wavesmith.h>

enum { BINDINGS = 8 };

static double microseconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

int main(int argc, char **argv)
{
    static char source[1 << 24];
    wavesmith_binding bindings[BINDINGS];
    const wavesmith_layout layout = {sizeof layout, bindings, BINDINGS};
    wavesmith_request request = {sizeof request, source, .gpu = "gfx1030", .backend = argv[1]};
    if (!strcmp(argv[1], "patch")) {
        request.backend = "llvm";
        request.flags = WAVESMITH_RELOCATABLE;
        request.layout = &layout;
    }

    wavesmith_client *client;
    wavesmith_error error;
    wavesmith_status status = wavesmith_client_create(NULL, &client, &error);
    for (int number = 0; status == WAVESMITH_OK && 3 + number < argc; number++) {
        FILE *file = fopen(argv[3 + number], "rb");
        if (!file) {
            perror(argv[3 + number]);
            return 1;
        }
        request.source_size = fread(source, 1, sizeof source, file);
        fclose(file);
        for (uint32_t i = 0; i < BINDINGS; i++)
            bindings[i] = (wavesmith_binding){0, i, WAVESMITH_STORAGE_BUFFER, 1, 16 * (number + i)};

        wavesmith_code *code;
        double start = microseconds();
        status = wavesmith_compile(client, &request, &code, &error);
        double time = microseconds() - start;
        if (status == WAVESMITH_OK)
            printf("%s %f\n", code->origin, time);
        wavesmith_code_free(code);
    }
    if (status != WAVESMITH_OK)
        fprintf(stderr, "%s\n", error.message);
    return status;
}
