/* Compiles a shader through the service, and loads it as a driver would.
 *
 *     cc compile.c $(pkg-config --cflags --libs wavesmith) -o compile
 *     WAVESMITH_SERVER=127.0.0.1:7878 ./compile navi21
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <wavesmith.h>

/* Writes 42 to the buffer at set 0, binding 1. It asks the layout where that descriptor is. */
static const char shader[] =
    "define amdgpu_cs void @main(ptr addrspace(4) inreg %set0) {\n"
    "  %offset = call i32 @llvm.amdgcn.reloc.constant(metadata !0)\n"
    "  %slot = getelementptr i8, ptr addrspace(4) %set0, i32 %offset\n"
    "  %buffer = load <4 x i32>, ptr addrspace(4) %slot\n"
    "  call void @llvm.amdgcn.raw.buffer.store.i32(i32 42, <4 x i32> %buffer, i32 0, i32 0, i32 0)\n"
    "  ret void\n"
    "}\n"
    "!0 = !{!\"doff_0_1_b\"}\n";

/* Stands for memory that the driver has mapped for the GPU. */
static const uint64_t gpu_address = 0x800000000;

static wavesmith_status upload(const wavesmith_code *code, wavesmith_error *error)
{
    void *mapping = malloc(code->image_size);
    wavesmith_status status =
        wavesmith_code_load(code, gpu_address, mapping, code->image_size, NULL, NULL, error);
    for (size_t i = 0; status == WAVESMITH_OK && i < code->stage_count; i++) {
        const wavesmith_stage *stage = code->stages[i];
        printf("%s (%s): starts at 0x%" PRIx64 ", wave%" PRIu32 ", %" PRIu32 " VGPRs, RSRC1 0x%08" PRIx32 "\n",
               stage->entry_point, code->origin, gpu_address + stage->entry_offset,
               stage->wave_size, stage->vgprs, stage->rsrc1);
    }
    free(mapping);
    return status;
}

int main(int argc, char **argv)
{
    const wavesmith_binding bindings[] = {
        {.set = 0, .binding = 0, .kind = WAVESMITH_SAMPLED_IMAGE, .offset = 0},
        {.set = 0, .binding = 1, .kind = WAVESMITH_STORAGE_BUFFER, .offset = 64},
    };
    const wavesmith_layout layout = {
        .struct_size = sizeof layout,
        .bindings = bindings,
        .binding_count = 2,
    };
    const wavesmith_request request = {
        .struct_size = sizeof request,
        .source = shader,
        .source_size = sizeof shader - 1,
        .gpu = argc > 1 ? argv[1] : "navi21",
        .layout = &layout,
    };

    /* A driver makes one client for each device, and shares it among its threads. */
    wavesmith_client *client = NULL;
    wavesmith_code *code = NULL;
    wavesmith_error error;
    wavesmith_status status = wavesmith_client_create(NULL, &client, &error);
    if (status == WAVESMITH_OK)
        status = wavesmith_compile(client, &request, &code, &error);
    if (status == WAVESMITH_OK)
        status = upload(code, &error);
    if (status != WAVESMITH_OK) /* Here a driver would turn to its own compiler. */
        fprintf(stderr, "no code from the service: %s\n", error.message);

    wavesmith_code_free(code);
    wavesmith_client_destroy(client);
    return status;
}
