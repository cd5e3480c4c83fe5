// A particle step, and a lit and textured mesh.

struct Particle { position: vec3f, age: f32, velocity: vec3f, flags: u32 }
struct Frame { view: mat4x4f, normals: mat3x3f, lights: array<vec4f, 3>, step: f32, seed: i32 }

@group(0) @binding(0) var<uniform> frame: Frame;
@group(0) @binding(1) var<storage, read_write> particles: array<Particle>;
@group(0) @binding(2) var<storage, read_write> counts: array<atomic<u32>, 8>;
@group(0) @binding(3) var trail: texture_storage_2d<rgba16float, write>;
@group(1) @binding(0) var albedo: texture_2d<f32>;
@group(1) @binding(1) var filtering: sampler;
@group(1) @binding(2) var shadow: texture_depth_2d_array;
@group(1) @binding(3) var nearer: sampler_comparison;

var<workgroup> neighbours: array<vec3f, 64>;
var<workgroup> hits: atomic<u32>;
var<private> weights = array(0.5, 0.25, 0.125, 2.0);

fn bounce(p: ptr<function, Particle>) -> bool {
    if (*p).position.y >= 0.0 { return false; }
    (*p).velocity = reflect((*p).velocity, vec3f(0, 1, 0));
    return true;
}

@compute @workgroup_size(64)
fn simulate(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) index: u32) {
    var p = particles[id.x];
    neighbours[index] = p.position;
    workgroupBarrier();
    var i = 0u;
    loop {
        if i == 2u { continue; }
        p.velocity += (p.position - neighbours[(index + i) % 64u]) * weights[i % 4u];
        continuing { i++; break if i > (p.flags & 7u); }
    }
    if bounce(&p) { atomicAdd(&hits, 1u); atomicMax(&counts[p.flags % 8u], p.flags); }
    switch p.flags % 4u {
        case 0u: { p.age = modf(p.age * 3.0).fract + frexp(frame.step).fract; }
        case 1u, 2u: { p.flags = u32(frame.seed / i32(p.flags % 3u)) + extractBits(p.flags, 4u, 40u); }
        default: { p.flags = pack4x8unorm(vec4f(0.2)) + arrayLength(&particles) + countLeadingZeros(p.flags >> 9u); }
    }
    workgroupBarrier();
    p.flags += atomicLoad(&hits) + textureDimensions(albedo).x + u32(i32(p.age * 1e12) >> 20u);
    textureStore(trail, vec2u(id.x % 16u, id.x / 16u), textureLoad(albedo, vec2u(index / 2u, 3u), 0) * p.age);
    particles[id.x] = p;
}

struct Varyings {
    @builtin(position) position: vec4f,
    @location(0) normal: vec3f,
    @location(1) @interpolate(linear) uv: vec2f,
    @location(2) @interpolate(flat) material: u32,
}

@vertex
fn place(@location(0) position: vec3f, @location(1) normal: vec3f, @builtin(vertex_index) index: u32) -> Varyings {
    return Varyings(frame.view * vec4f(position * vec3f(0.4, 0.4, 1), 1), frame.normals * normal, position.xy * 0.1, index / 3u);
}

@fragment
fn shade(given: Varyings, @builtin(front_facing) front: bool) -> @location(0) vec4f {
    var color = textureSample(albedo, filtering, given.uv);
    color.a = textureSampleCompare(shadow, nearer, given.uv, given.material % 3u, 0.5) + dpdxFine(given.uv.x);
    if given.position.x < 3.0 { discard; }
    let normal = normalize(select(-given.normal, given.normal, front));
    for (var i = 0; i < 3; i++) { color += vec4f(pow(saturate(dot(normal, frame.lights[i].xyz)) + 0.01, 4.0)); }
    return color;
}
