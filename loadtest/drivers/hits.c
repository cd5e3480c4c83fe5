/* Prints the median nanoseconds of a hit through the C library. hits.py runs it. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <wavesmith.h>

enum { HITS = 2000 };

static long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static int compare(const void *a, const void *b)
{
    return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

int main(void)
{
    static char source[1 << 24];
    static long times[HITS];
    const wavesmith_request request = {sizeof request, source, fread(source, 1, sizeof source, stdin), "navi21"};
    wavesmith_client *client;
    wavesmith_error error;
    wavesmith_status status = wavesmith_client_create(NULL, &client, &error);
    for (int i = 0; status == WAVESMITH_OK && i < HITS; i++) {
        wavesmith_code *code;
        long start = now();
        status = wavesmith_compile(client, &request, &code, &error);
        wavesmith_code_free(code);
        times[i] = now() - start;
    }
    if (status != WAVESMITH_OK) {
        fprintf(stderr, "%s\n", error.message);
        return status;
    }
    qsort(times, HITS, sizeof *times, compare);
    printf("%ld\n", times[HITS / 2]);
    return 0;
}
