/* The C client of the Wavesmith shader compile service.
 * SPDX-License-Identifier: MIT OR Apache-2.0
 *
 * Every function may be called from many threads at once, and in a forked child on a client that
 * the parent made. None installs a signal handler, and none keeps a pointer that it was given.
 *
 * Zero is the default for every field. Structs that start with struct_size may grow: set it to
 * sizeof the struct. Enums may grow too, so treat a status that you do not know as a failure.
 */
#ifndef WAVESMITH_H
#define WAVESMITH_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors ---- */

typedef int32_t wavesmith_status;
enum {
    WAVESMITH_OK = 0,
    WAVESMITH_INVALID = 1,     /* The request is malformed. Retrying cannot help. */
    WAVESMITH_UNSUPPORTED = 2, /* The GPU, the compiler or the server lacks a feature. */
    WAVESMITH_TOO_LARGE = 3,   /* The request is past a stated limit. */
    WAVESMITH_TIMEOUT = 4,     /* No answer came in time. */
    WAVESMITH_UNAVAILABLE = 5, /* The service is away or busy, or its reply was damaged. */
    WAVESMITH_INTERNAL = 6,    /* A fault in the service or in this library. */
    WAVESMITH_DENIED = 7       /* The token is missing, or does not allow this. */
};

/* Filled in when a function fails. Every function takes NULL in its place. */
typedef struct wavesmith_error {
    uint32_t line, column; /* The place in IR text, counted from 1, or 0. */
    char message[1272];    /* UTF-8, ended by a zero. */
} wavesmith_error;

/* ---- Clients ---- */

typedef struct wavesmith_client wavesmith_client;

typedef struct wavesmith_config {
    size_t struct_size;
    const char *server; /* HOST:PORT, https://HOST:PORT or unix:PATH; else WAVESMITH_SERVER. */
    const char *token;  /* A bearer token; else WAVESMITH_TOKEN. */
    /* PEM files. If any is set, TLS is on and WAVESMITH_TLS_CA, _CERT and _KEY are not used. */
    const char *tls_authority, *tls_certificate, *tls_key;
    uint64_t timeout_ms; /* For one call, retries included; else WAVESMITH_TIMEOUT_MS, or 10 s. */
} wavesmith_config;

/* Checks the settings, but does not connect. config may be NULL. */
wavesmith_status wavesmith_client_create(const wavesmith_config *config, wavesmith_client **client,
                                         wavesmith_error *error);

/* No call may be under way. Code objects outlive their client. Takes NULL. */
void wavesmith_client_destroy(wavesmith_client *client);

/* ---- Requests ---- */

enum {
    WAVESMITH_SAMPLER = 1,
    WAVESMITH_COMBINED_IMAGE_SAMPLER = 2,
    WAVESMITH_SAMPLED_IMAGE = 3,
    WAVESMITH_STORAGE_IMAGE = 4,
    WAVESMITH_UNIFORM_TEXEL_BUFFER = 5,
    WAVESMITH_STORAGE_TEXEL_BUFFER = 6,
    WAVESMITH_UNIFORM_BUFFER = 7,
    WAVESMITH_STORAGE_BUFFER = 8,
    WAVESMITH_INPUT_ATTACHMENT = 9,
    WAVESMITH_INLINE_UNIFORM_BLOCK = 10,
    WAVESMITH_ACCELERATION_STRUCTURE = 11,
    WAVESMITH_UNIFORM_BUFFER_DYNAMIC = 12, /* Offsets count in one table for all sets. */
    WAVESMITH_STORAGE_BUFFER_DYNAMIC = 13,
    WAVESMITH_MUTABLE = 14
};

/* An array of descriptors in a set's table. */
typedef struct wavesmith_binding {
    uint32_t set, binding;
    int32_t kind;
    uint32_t count;          /* Elements, or the bytes of an inline uniform block. 0 means 1. */
    uint32_t offset, stride; /* In bytes. A stride of 0 packs elements tightly. */
    uint32_t sampler_offset; /* Within a combined image and sampler. 0 means 32. */
    uint32_t partially_bound; /* Nonzero if a descriptor that no shader reaches may be invalid. */
} wavesmith_binding;

typedef struct wavesmith_value {
    const char *name;
    uint32_t value;
} wavesmith_value;

/* Where SPIR-V finds its descriptors, and what IR reads through llvm.amdgcn.reloc.constant. */
typedef struct wavesmith_layout {
    size_t struct_size;
    const wavesmith_binding *bindings;
    size_t binding_count;
    const wavesmith_value *values;
    size_t value_count;
    uint32_t push_constant_offset, push_constant_size; /* A size of 0 means none. */
    const uint32_t *address32_hi; /* The high half of 32-bit addresses, or NULL. */
} wavesmith_layout;

enum {
    WAVESMITH_RELOCATABLE = 1,  /* Compile once, and patch the code for each layout. */
    WAVESMITH_LISTING = 2,      /* Also return the assembly text. */
    WAVESMITH_FARM = 4,         /* Nobody is waiting to draw, so let others go first. */
    WAVESMITH_BYPASS_CACHE = 8  /* Compile afresh, and store nothing. */
};

typedef struct wavesmith_request {
    size_t struct_size;
    const void *source; /* LLVM IR, a SPIR-V module, or an encoded wavesmith.v1.SpirvPipeline. */
    size_t source_size;
    const char *gpu;      /* LLVM's name ("gfx1030") or Mesa's ("navi21"). Required. */
    const char *features; /* LLVM target features, such as "+cumode,-xnack". */
    const char *backend;  /* A compiler's name, such as "llvm". */
    const char *label;    /* A name for the server's log. */
    const wavesmith_layout *layout;
    uint32_t wave_size; /* 32 or 64. 0 leaves it to the IR. */
    uint32_t flags;
} wavesmith_request;

/* ---- Code objects ---- */

enum { WAVESMITH_ABI_MESA = 1, WAVESMITH_ABI_PAL = 2, WAVESMITH_ABI_HSA = 3 };

enum {
    WAVESMITH_STAGE_LS = 1,
    WAVESMITH_STAGE_HS = 2,
    WAVESMITH_STAGE_ES = 3,
    WAVESMITH_STAGE_GS = 4,
    WAVESMITH_STAGE_VS = 5,
    WAVESMITH_STAGE_PS = 6,
    WAVESMITH_STAGE_CS = 7,
    WAVESMITH_STAGE_KERNEL = 8
};

typedef struct wavesmith_register {
    uint32_t address, value;
} wavesmith_register;

enum {
    WAVESMITH_USER_RINGS = 1,
    WAVESMITH_USER_SET = 2,
    WAVESMITH_USER_SET_TABLE = 3,
    WAVESMITH_USER_DYNAMIC_BUFFERS = 4,
    WAVESMITH_USER_PUSH_CONSTANTS = 5,
    WAVESMITH_USER_PUSH_CONSTANT = 6,
    WAVESMITH_USER_VERTEX_ATTRIBUTES = 7,
    WAVESMITH_USER_INSTANCE_RATES = 8,
    WAVESMITH_USER_BASE_VERTEX = 9,
    WAVESMITH_USER_BASE_INSTANCE = 10,
    WAVESMITH_USER_DRAW_INDEX = 11,
    WAVESMITH_USER_VIEW_INDEX = 12,
    WAVESMITH_USER_WORKGROUP_COUNT = 13
};

/* What code from SPIR-V expects in a user SGPR. docs/spirv-abi.md describes each kind. */
typedef struct wavesmith_user_data {
    int32_t kind;
    uint32_t index; /* Which set, dword or axis. */
} wavesmith_user_data;

/* The launch data of one entry point. Offsets count from the first byte of the ELF. */
typedef struct wavesmith_stage {
    const char *entry_point;
    uint64_t entry_offset;
    int32_t kind;
    uint32_t code_size, instructions, wave_size;
    uint32_t vgprs, sgprs, spilled_vgprs, spilled_sgprs;
    uint32_t lds_size;     /* Bytes for a workgroup, without blocks that the driver places. */
    uint32_t scratch_size; /* Bytes for a lane. */
    uint32_t waves_per_simd;
    uint32_t rsrc1, rsrc2, rsrc3;
    const wavesmith_register *registers; /* Every register that the compiler sets. */
    size_t register_count;
    /* For kernels; otherwise 0. */
    uint64_t kernel_descriptor_offset;
    uint32_t kernel_code_properties, kernarg_size;
    const wavesmith_user_data *user_data; /* For SPIR-V, one for each user SGPR. */
    size_t user_data_count;
} wavesmith_stage;

/* A checked reply. It and its stages may grow, so only the library makes one. */
typedef struct wavesmith_code {
    const uint8_t *elf;
    size_t elf_size;
    uint64_t image_size;      /* How many of the ELF's first bytes the GPU needs. */
    uint64_t image_alignment; /* What their address must be a multiple of. */
    const wavesmith_stage *const *stages;
    size_t stage_count;
    const char *origin;  /* "miss", "joined", "memory", "disk", ..., or "unknown". */
    const char *backend; /* The compiler that made it, or "unknown". */
    const char *listing; /* Empty without WAVESMITH_LISTING. */
    uint64_t compile_us; /* 0 unless the origin is a miss. */
    uint8_t key[32];
    int32_t abi;
    /* For SPIR-V that came without bindings: those that the code was built for. */
    const wavesmith_binding *bindings;
    size_t binding_count;
} wavesmith_code;

/* Asks by digest first, so a hit uploads no IR. On failure *code is NULL.
 *
 * After WAVESMITH_TIMEOUT, _UNAVAILABLE or _DENIED the client stops asking for a while, and calls
 * fail at once with WAVESMITH_UNAVAILABLE. So call it for every shader, and compile locally
 * whenever it fails. */
wavesmith_status wavesmith_compile(wavesmith_client *client, const wavesmith_request *request,
                                   wavesmith_code **code, wavesmith_error *error);

/* A symbol whose address only the driver knows. */
typedef struct wavesmith_symbol {
    const char *name;
    uint64_t lds_size, lds_alignment; /* The alignment is 0 unless it is a block of LDS. */
} wavesmith_symbol;

/* Stores the symbol's address and returns nonzero, or returns 0. It is called once for each use of
 * a symbol, and must not throw or longjmp. */
typedef int (*wavesmith_resolver)(void *user, const wavesmith_symbol *symbol, uint64_t *address);

/* Writes image_size bytes to image, relocated to run at gpu_address. image is written once and
 * never read, so it may be mapped video memory. resolver may be NULL. */
wavesmith_status wavesmith_code_load(const wavesmith_code *code, uint64_t gpu_address, void *image,
                                     size_t capacity, wavesmith_resolver resolver, void *user,
                                     wavesmith_error *error);

/* Takes NULL. */
void wavesmith_code_free(wavesmith_code *code);

/* This library's release, such as "0.1.0". */
const char *wavesmith_version(void);

#ifdef __cplusplus
}
#endif

#endif
