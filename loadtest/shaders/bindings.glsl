// What both shaders read and write. `wavesmith-bench pack` records the same layout.
layout(local_size_x = 8, local_size_y = 8) in;

struct Light {
    vec3 position;
    float range;
    vec3 color;
    uint kind;
    vec3 direction;
    float cone;
    mat4 to_shadow;
};

layout(binding = 0) uniform sampler2DArray layers;
layout(binding = 1, rgba16f) uniform writeonly image2D target;
layout(binding = 2) readonly buffer Lights { uint light_count; Light lights[]; };
layout(binding = 3) uniform Camera { mat4 to_world; vec3 eye; float time; vec2 texel; };

// The benchmarks replace this number, to make many shaders that are each the same work.
const float MARK = 1234.5;
