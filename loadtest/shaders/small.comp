// Sharpens an image by its local contrast, and adds film grain.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "bindings.glsl"

void main() {
    vec3 at = vec3((vec2(gl_GlobalInvocationID.xy) + 0.5) * texel, 0);
    vec3 centre = textureLod(layers, at, 0).rgb;
    vec3 left = textureLod(layers, at - vec3(texel.x, 0, 0), 0).rgb;
    vec3 above = textureLod(layers, at - vec3(0, texel.y, 0), 0).rgb;
    vec3 contrast = max(centre, max(left, above)) - min(centre, min(left, above));
    vec3 color = centre + (2.0 * centre - left - above) * (1.0 - sqrt(contrast));
    float grain = fract(sin(dot(at.xy, vec2(31.7, 57.3)) + time) * MARK);
    imageStore(target, ivec2(gl_GlobalInvocationID.xy), vec4(color + 0.02 * grain, 1));
}
