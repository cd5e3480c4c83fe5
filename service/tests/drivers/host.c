/* Uses the C library as a driver would, for c_library.rs. Its argument names the scenario. */
#define _GNU_SOURCE
#undef NDEBUG
#include <assert.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <wavesmith.h>

static wavesmith_client *client;

static wavesmith_request request_for(const char *source, size_t size)
{
    return (wavesmith_request){
        .struct_size = sizeof(wavesmith_request), .source = source, .source_size = size, .gpu = "navi21"};
}

static wavesmith_status compile_number(int number, wavesmith_error *error)
{
    char source[256];
    int size = sprintf(source, "define amdgpu_cs void @main%d() {\n ret void\n}\n", number);
    wavesmith_request request = request_for(source, size);
    wavesmith_code *code;
    wavesmith_status status = wavesmith_compile(client, &request, &code, error);
    assert(status ? !code : atoi(code->stages[0]->entry_point + 4) == number);
    wavesmith_code_free(code);
    return status;
}

static void print_hash(const uint8_t *bytes, size_t size)
{
    uint32_t hash = 0;
    for (size_t i = 0; i < size; i++)
        hash = hash * 31 + bytes[i];
    printf("%zu:%u\n", size, hash);
}

static int resolve(void *user, const wavesmith_symbol *symbol, uint64_t *address)
{
    *address = *(uint64_t *)user + strlen(symbol->name) * 256 + symbol->lds_size + symbol->lds_alignment;
    return 1;
}

/* Compiles standard input with every field of the request set, and prints the whole reply. */
static void describe(void)
{
    char *source = NULL;
    size_t capacity = 0;
    ssize_t size = getdelim(&source, &capacity, 0, stdin);
    const uint32_t high = 0xffff8000;
    const wavesmith_binding binding = {1, 2, WAVESMITH_COMBINED_IMAGE_SAMPLER, 3, 128, 96, 48, 1};
    const wavesmith_value value = {"mine", 77};
    const wavesmith_layout layout = {sizeof layout, &binding, 1, &value, 1, 16, 32, &high};
    wavesmith_request request = request_for(source, size);
    request.features = "+cumode,-promote-alloca";
    request.backend = "LLVM";
    request.label = "described";
    request.layout = &layout;
    request.wave_size = 64;
    request.flags = WAVESMITH_FARM | (size < 1 << 20 ? WAVESMITH_LISTING : 0);

    wavesmith_code *code;
    wavesmith_error error;
    if (wavesmith_compile(client, &request, &code, &error)) {
        fputs(error.message, stderr);
        exit(1);
    }
    assert(code->compile_us > 0 && code->abi == WAVESMITH_ABI_MESA);
    printf("%s %s %" PRIu64 "\n", code->origin, code->backend, code->image_alignment);
    print_hash(code->key, sizeof code->key);
    print_hash(code->elf, code->elf_size);
    print_hash((const uint8_t *)code->listing, strlen(code->listing));

    uint64_t lds_base = 0x1000;
    uint8_t *image = malloc(code->image_size);
    assert(wavesmith_code_load(code, 1ull << 40, image, code->image_size - 1, resolve, &lds_base, NULL));
    assert(wavesmith_code_load(code, 1, image, code->image_size, resolve, &lds_base, NULL));
    assert(!wavesmith_code_load(code, 1ull << 40, image, code->image_size, resolve, &lds_base, NULL));
    print_hash(image, code->image_size);

    for (size_t i = 0; i < code->stage_count; i++) {
        const wavesmith_stage *s = code->stages[i];
        printf("%s %" PRIu64 " %d [%u, %u, %u, %u, %u, %u, %u, %u, %u, %u, %u, %u, %u] %" PRIu64 " %u %u",
               s->entry_point, s->entry_offset, s->kind, s->code_size, s->instructions, s->wave_size,
               s->vgprs, s->sgprs, s->spilled_vgprs, s->spilled_sgprs, s->lds_size, s->scratch_size,
               s->waves_per_simd, s->rsrc1, s->rsrc2, s->rsrc3, s->kernel_descriptor_offset,
               s->kernel_code_properties, s->kernarg_size);
        for (size_t r = 0; r < s->register_count; r++)
            printf(" %u=%u", s->registers[r].address, s->registers[r].value);
        puts("");
    }
    wavesmith_code_free(code);
}

/* Compiles a small SPIR-V module from standard input, and prints its user data and bindings. */
static void describe_spirv(void)
{
    static char source[1 << 16];
    wavesmith_request request = request_for(source, fread(source, 1, sizeof source, stdin));
    wavesmith_code *code;
    assert(wavesmith_compile(client, &request, &code, NULL) == WAVESMITH_OK);
    const wavesmith_stage *stage = code->stages[0];
    for (size_t i = 0; i < stage->user_data_count; i++)
        printf("%d %u\n", stage->user_data[i].kind, stage->user_data[i].index);
    for (const wavesmith_binding *b = code->bindings; b < code->bindings + code->binding_count; b++)
        printf("[%u, %u, %d, %u, %u, %u, %u]\n", b->set, b->binding, b->kind, b->count, b->offset,
               b->stride, b->sampler_offset);
    wavesmith_code_free(code);
}

static void expect(const wavesmith_request *request, wavesmith_status status, const char *words)
{
    wavesmith_code *code = (wavesmith_code *)&code;
    wavesmith_error error = {0};
    if (wavesmith_compile(client, request, &code, &error) != status || !strstr(error.message, words)) {
        fprintf(stderr, "expected %d, \"%s\", but got \"%s\"\n", status, words, error.message);
        exit(1);
    }
    assert(!code);
}

static void misuse(void)
{
    const wavesmith_request junk = request_for("\n  junk", 7);
#define EXPECT(change, status, words) \
    do { wavesmith_request r = junk; change; expect(&r, status, words); } while (0)
    expect(NULL, WAVESMITH_INVALID, "the request is NULL");
    EXPECT(r.struct_size = 0, WAVESMITH_INVALID, "struct_size 0");
    EXPECT(r.source = NULL, WAVESMITH_INVALID, "the source is NULL");
    EXPECT(r.source_size = -1, WAVESMITH_TOO_LARGE, "the source has length");
    EXPECT(r.gpu = NULL, WAVESMITH_INVALID, "names no GPU");
    EXPECT(r.gpu = "\xff", WAVESMITH_INVALID, "not UTF-8");
    EXPECT(r.backend = "gcc", WAVESMITH_INVALID, "none of default, llvm");
    EXPECT(r.flags = 1 << 20, WAVESMITH_UNSUPPORTED, wavesmith_version());

    struct { wavesmith_request known; uint64_t added; } newer = {junk, 1};
    newer.known.struct_size = sizeof newer;
    expect(&newer.known, WAVESMITH_UNSUPPORTED, "lacks");
    newer.added = 0;
    expect(&newer.known, WAVESMITH_INVALID, "expected");

    wavesmith_code *code;
    wavesmith_error error;
    assert(wavesmith_compile(client, &junk, &code, &error) && error.line == 2 && error.column == 3);
    assert(wavesmith_compile(NULL, &junk, &code, NULL) == WAVESMITH_INVALID);
    assert(wavesmith_compile(client, &junk, NULL, NULL) == WAVESMITH_INVALID);
    assert(wavesmith_code_load(NULL, 0, NULL, 0, NULL, NULL, NULL) == WAVESMITH_INVALID);

    wavesmith_client *other;
    wavesmith_config config = {.struct_size = sizeof config, .server = "nowhere"};
    assert(wavesmith_client_create(&config, &other, NULL) == WAVESMITH_INVALID && !other);
    config = (wavesmith_config){sizeof config, "127.0.0.1:1", .tls_authority = "absent.pem"};
    assert(wavesmith_client_create(&config, &other, &error) && strstr(error.message, "absent.pem"));
    wavesmith_client_destroy(NULL);
    assert(compile_number(0, NULL) == WAVESMITH_OK);
}

static atomic_bool stop;

static void *keep_compiling(void *number)
{
    do
        assert(compile_number((intptr_t)number, NULL) == WAVESMITH_OK);
    while (!stop);
    return NULL;
}

/* Forks while other threads are in the middle of calls, and goes on using the client in both. */
static void fork_among_threads(void)
{
    pthread_t threads[4];
    assert(compile_number(0, NULL) == WAVESMITH_OK);
    for (intptr_t i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, keep_compiling, (void *)i);
    for (int i = 0; i < 20; i++) {
        pid_t child = fork();
        if (child == 0) {
            alarm(60);
            wavesmith_status status = i % 2 ? compile_number(100 + i, NULL) : WAVESMITH_OK;
            wavesmith_client_destroy(client);
            _exit(status);
        }
        int status;
        assert(waitpid(child, &status, 0) == child && status == 0);
    }
    stop = 1;
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

/* Compiles once for each line of input, and prints the outcome. */
static void follow(void)
{
    while (getchar() != EOF) {
        wavesmith_error error = {0};
        wavesmith_status status = compile_number(1, &error);
        printf("%d %s\n", status, error.message);
        fflush(stdout);
    }
}

int main(int argc, char **argv)
{
    wavesmith_config config = {.struct_size = sizeof config, .server = argv[2], .timeout_ms = atoi(argv[3])};
    config.token = argc > 4 ? argv[4] : NULL;
    assert(wavesmith_client_create(&config, &client, NULL) == WAVESMITH_OK);
    if (!strcmp(argv[1], "describe"))
        describe();
    else if (!strcmp(argv[1], "spirv"))
        describe_spirv();
    else if (!strcmp(argv[1], "misuse"))
        misuse();
    else if (!strcmp(argv[1], "fork"))
        fork_among_threads();
    else
        follow();
    wavesmith_client_destroy(client);

    sigset_t blocked;
    pthread_sigmask(SIG_SETMASK, NULL, &blocked);
    assert(!sigismember(&blocked, SIGPIPE) && signal(SIGPIPE, SIG_DFL) == SIG_DFL);
    return 0;
}
