// Tone-maps an HDR image, and counts its pixels by brightness for the next frame's exposure.
// glslangValidator -V --target-env vulkan1.1 tonemap.comp -o tonemap.spv
#version 450

layout(local_size_x = 8, local_size_y = 8) in;
layout(constant_id = 0) const float WHITE = 11.2;

layout(set = 0, binding = 0) uniform sampler2D scene;
layout(set = 0, binding = 1, rgba8) uniform writeonly image2D screen;
layout(set = 0, binding = 2) buffer Histogram { uint pixels[64]; };
layout(push_constant) uniform Frame { float exposure; };

shared uint counted[64];

void main() {
    counted[gl_LocalInvocationIndex] = 0;
    barrier();

    ivec2 pixel = ivec2(gl_GlobalInvocationID.xy);
    if (all(lessThan(pixel, imageSize(screen)))) {
        vec3 color = texelFetch(scene, pixel, 0).rgb * exposure;
        float luminance = dot(color, vec3(0.2126, 0.7152, 0.0722));
        atomicAdd(counted[clamp(int(log2(luminance + 1e-4) * 4.0 + 40.0), 0, 63)], 1);
        color *= (1.0 + luminance / (WHITE * WHITE)) / (1.0 + luminance);
        imageStore(screen, pixel, vec4(pow(color, vec3(1.0 / 2.2)), 1.0));
    }

    barrier();
    atomicAdd(pixels[gl_LocalInvocationIndex], counted[gl_LocalInvocationIndex]);
}
