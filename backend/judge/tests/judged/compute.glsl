// The frame around a test's compute shader. Slot n of thread t is element 128 * t + n of its output.
layout(local_size_x = 64) in;

struct Input { uvec4 u; vec4 f; };
layout(binding = 0) readonly buffer Inputs { Input inputs[128]; };
layout(binding = 1) writeonly buffer Integers { uint integers[128][128]; };
layout(binding = 2) writeonly buffer Floats { float floats[128][128]; };

uint id, integer_count = 0, float_count = 0;
uvec4 u;
ivec4 s;
vec4 f;

void put(uint x) { integers[id][integer_count++] = x; }
void put(int x) { put(uint(x)); }
void put(bool x) { put(uint(x)); }
void put(float x) { floats[id][float_count++] = x; }
#define VECTORS(T) \
    void put(T##2 x) { put(x.x); put(x.y); } \
    void put(T##3 x) { put(x.xy); put(x.z); } \
    void put(T##4 x) { put(x.xy); put(x.zw); }
VECTORS(uvec)
VECTORS(ivec)
VECTORS(bvec)
VECTORS(vec)
#define put64(x) put(unpackUint2x32(uint64_t(x)))

void run();
void main() {
    id = gl_GlobalInvocationID.x;
    u = inputs[id].u;
    s = ivec4(u);
    f = inputs[id].f;
    run();
}
