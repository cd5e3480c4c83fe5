// A particle step, and a lit and textured mesh.

struct Particle { float3 position; float age; float3 velocity; uint flags; };

[[vk::binding(0)]] cbuffer Frame { float4x4 view; row_major float3x4 normals; float4 lights[3]; float step; uint seed; };
[[vk::binding(1)]] RWStructuredBuffer<Particle> particles;
[[vk::binding(2)]] ByteAddressBuffer bytes;
[[vk::binding(3)]] RWTexture2D<float4> trail;
[[vk::binding(4)]] RWStructuredBuffer<uint> counts;
[[vk::binding(5)]] Texture2D<float4> albedo;
[[vk::binding(6)]] SamplerState smooth;
[[vk::binding(7)]] Texture2D<float> shadow;
[[vk::binding(8)]] SamplerComparisonState nearer;
[[vk::binding(9)]] TextureCube<float4> sky;

groupshared float3 neighbours[64];

void bounce(inout float3 position, inout float3 velocity, out bool hit) {
    hit = position.y < 0;
    if (!hit) return;
    position.y = -position.y;
    velocity = reflect(velocity, float3(0, 1, 0));
}

[shader("compute")]
[numthreads(64, 1, 1)]
void simulate(uint3 id : SV_DispatchThreadID, uint index : SV_GroupIndex) {
    Particle p = particles[id.x];
    neighbours[index] = p.position;
    GroupMemoryBarrierWithGroupSync();
    [loop] for (uint i = 1; i <= (p.flags & 7); i++) {
        float3 away = p.position - neighbours[(index + i) % 64];
        p.velocity += away * rsqrt(dot(away, away) + 0.1);
    }
    bool hit;
    bounce(p.position, p.velocity, hit);
    switch (bytes.Load(id.x * 4) % 4) {
        case 0: p.age = saturate(p.age + step); break;
        case 1:
        case 2: p.age = lerp(p.age, fmod(abs(p.age), 0.3), 0.5); break;
        default: p.flags = countbits(p.flags ^ seed) + firstbithigh(p.flags | 1) + bytes.Load3(id.x * 12).z;
    }
    if (hit) InterlockedAdd(counts[p.flags % 8], 1);
    uint width, height;
    albedo.GetDimensions(width, height);
    trail[uint2(id.x % 16, id.x / 16)] = albedo.SampleLevel(smooth, p.position.xy, 0) + float4(mul(normals, float4(p.velocity, 1)), width);
    particles[id.x] = p;
}

struct Varyings {
    float4 position : SV_Position;
    float3 normal : NORMAL;
    noperspective float2 uv : TEXCOORD0;
    nointerpolation uint material : TEXCOORD1;
};

[shader("vertex")]
Varyings place(float3 position : POSITION, float3 normal : NORMAL, uint vertex : SV_VertexID) {
    Varyings result;
    result.position = mul(view, float4(position * float3(0.4, 0.4, 1), 1));
    result.normal = mul((float3x3)normals, normal);
    result.uv = position.xy * 0.1;
    result.material = vertex / 3;
    return result;
}

[shader("fragment")]
float4 shade(Varyings given, bool front : SV_IsFrontFace) : SV_Target {
    clip(given.position.x - 3);
    float3 normal = normalize(front ? given.normal : -given.normal);
    float4 color = albedo.Sample(smooth, given.uv);
    [unroll] for (int i = 0; i < 3; i++) color.rgb += pow(saturate(dot(normal, normalize(lights[i].xyz))) + 0.01, 4);
    color.a = shadow.SampleCmpLevelZero(nearer, given.uv, 0.5) + lights[given.material % 3].w;
    return color + sky.SampleLevel(smooth, normal, 0);
}
