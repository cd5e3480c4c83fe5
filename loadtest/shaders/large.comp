// Tiled deferred lighting: culls lights, shades with soft shadows, and adds reflections and fog.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require
#include "bindings.glsl"

const int ALBEDO = 0, NORMAL = 1, DEPTH = 2, HISTORY = 3, SHADOWS = 4;
const uint SUN = 0, SPOT = 1, MOST_LIGHTS = 256;
const float PI = 3.14159265;

struct Surface { vec3 position, normal, view, albedo; float roughness, metal; };

shared uint nearest, farthest, visible_count, visible[MOST_LIGHTS];

vec4 fetch(int layer, vec2 at) { return textureLod(layers, vec3(at, layer), 0); }

vec3 unproject(vec2 at, float depth) {
    vec4 world = to_world * vec4(2.0 * at - 1.0, depth, 1);
    return world.xyz / world.w;
}

float hash(ivec3 cell) {
    uint bits = uint(cell.x * 7919 ^ cell.y * 104729 ^ cell.z * 1299709);
    bits = (bits ^ bits >> 15) * 0x2c1b3c6du;
    return float(bits >> 8) / 16777216.0;
}

float noise(vec3 at) {
    ivec3 cell = ivec3(floor(at));
    vec3 weight = smoothstep(0.0, 1.0, fract(at));
    float sum = 0.0;
    [[unroll]] for (int corner = 0; corner < 8; corner++) {
        ivec3 side = ivec3(corner, corner >> 1, corner >> 2) & 1;
        vec3 share = mix(1.0 - weight, weight, vec3(side));
        sum += share.x * share.y * share.z * hash(cell + side);
    }
    return sum;
}

float shadow(uint index, vec3 position, float turn) {
    vec4 clip = lights[index].to_shadow * vec4(position, 1);
    vec3 at = clip.xyz / clip.w;
    if (any(greaterThan(abs(at.xy), vec2(1)))) return 1.0;
    float lit = 0.0;
    [[unroll]] for (int tap = 0; tap < 12; tap++) {
        float angle = turn + 2.4 * tap;
        vec2 offset = sqrt((tap + 0.5) / 12.0) * vec2(cos(angle), sin(angle)) * 3.0 * texel;
        lit += step(at.z - 0.002, fetch(SHADOWS + int(index), 0.5 * at.xy + 0.5 + offset).r);
    }
    return lit / 12.0;
}

vec3 reflectance(Surface surface, vec3 to_light) {
    vec3 halfway = normalize(surface.view + to_light);
    float facing = max(dot(surface.normal, to_light), 0.0);
    float seen = max(dot(surface.normal, surface.view), 1e-3);
    float width = pow(surface.roughness, 4.0), aligned = dot(surface.normal, halfway);
    float spread = width / (PI * pow(aligned * aligned * (width - 1.0) + 1.0, 2.0));
    float masked = 0.5 / mix(2.0 * facing * seen, facing + seen, surface.roughness);
    vec3 head_on = mix(vec3(0.04), surface.albedo, surface.metal);
    vec3 fresnel = mix(head_on, vec3(1), pow(1.0 - max(dot(halfway, surface.view), 0.0), 5.0));
    return facing * (spread * masked * fresnel + (1.0 - surface.metal) * surface.albedo / PI);
}

void cull(vec2 at, float depth) {
    if (gl_LocalInvocationIndex == 0) { nearest = ~0u; farthest = 0; visible_count = 0; }
    barrier();
    atomicMin(nearest, floatBitsToUint(depth));
    atomicMax(farthest, floatBitsToUint(depth));
    barrier();
    vec2 corner = vec2(gl_WorkGroupID.xy * 8) * texel;
    vec3 a = unproject(corner, uintBitsToFloat(nearest));
    vec3 b = unproject(corner + 8.0 * texel, uintBitsToFloat(farthest));
    for (uint index = gl_LocalInvocationIndex; index < light_count; index += 64) {
        vec3 centre = lights[index].position;
        float away = distance(centre, clamp(centre, min(a, b), max(a, b)));
        if (lights[index].kind == SUN || away < lights[index].range)
            visible[min(atomicAdd(visible_count, 1), MOST_LIGHTS - 1)] = index;
    }
    barrier();
}

float occlusion(Surface surface, vec2 at, float turn) {
    float hidden = 0.0;
    [[unroll]] for (int tap = 1; tap <= 8; tap++) {
        vec2 there = at + vec2(cos(turn + 0.8 * tap), sin(turn + 0.8 * tap)) * 2.0 * tap * texel;
        vec3 to = unproject(there, fetch(DEPTH, there).r) - surface.position;
        hidden += max(dot(to, surface.normal) - 0.01, 0.0) / (dot(to, to) + 0.1);
    }
    return clamp(1.0 - hidden / 8.0, 0.0, 1.0);
}

vec3 reflection(Surface surface, vec2 at, float depth) {
    vec3 stride = reflect(-surface.view, surface.normal) * vec3(4.0 * texel, 0.001);
    vec3 ray = vec3(at, depth);
    for (int march = 0; march < 96; march++) {
        ray += stride;
        if (ray.xy != clamp(ray.xy, 0.0, 1.0)) break;
        if (fetch(DEPTH, ray.xy).r < ray.z)
            return textureLod(layers, vec3(ray.xy, HISTORY), 6.0 * surface.roughness).rgb;
    }
    return mix(vec3(0.3, 0.25, 0.2), vec3(0.3, 0.5, 0.9), 0.5 + 0.5 * surface.normal.y);
}

void main() {
    vec2 at = (vec2(gl_GlobalInvocationID.xy) + 0.5) * texel;
    vec4 albedo = fetch(ALBEDO, at), normal = fetch(NORMAL, at);
    float depth = fetch(DEPTH, at).r, turn = 2.0 * PI * fract(sin(dot(at, vec2(9, 71))) * MARK);
    vec3 position = unproject(at, depth);
    Surface surface = Surface(position, normalize(2.0 * normal.xyz - 1.0),
                              normalize(eye - position), albedo.rgb, normal.w, albedo.w);
    cull(at, depth);

    vec3 color = 0.1 * surface.albedo * occlusion(surface, at, turn);
    for (uint slot = 0; slot < min(visible_count, MOST_LIGHTS); slot++) {
        uint index = visible[slot];
        vec3 to_light = lights[index].position - position;
        float strength = pow(max(1.0 - length(to_light) / lights[index].range, 0.0), 2.0);
        to_light = normalize(to_light);
        switch (lights[index].kind) {
        case SUN: to_light = -lights[index].direction; strength = 1.0; break;
        case SPOT:
            strength *= smoothstep(lights[index].cone, 1.0, dot(-to_light, lights[index].direction));
        }
        if (strength > 0.0)
            color += strength * lights[index].color * shadow(index, position, turn)
                   * reflectance(surface, to_light);
    }
    if (surface.roughness < 0.6) color += surface.metal * reflection(surface, at, depth);

    float clear = 1.0;
    for (float along = 0.03; along < 1.0 && clear > 0.01; along += 0.0625) {
        vec3 air = mix(eye, position, along) + time;
        clear *= exp(-0.02 * (noise(air) + 0.5 * noise(2.0 * air) + 0.25 * noise(4.0 * air)));
    }
    imageStore(target, ivec2(gl_GlobalInvocationID.xy), vec4(mix(vec3(0.6), color, clear), 1));
}
