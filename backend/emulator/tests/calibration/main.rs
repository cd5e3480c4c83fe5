//! Calibrates the emulator on LLVM's code, against answers computed in plain Rust, and on planted faults.

mod arithmetic;
mod corpus;
mod faults;
mod graphics;
mod lanes;
mod memory;

use wavesmith_emulator::{Arguments, Generation, Outcome, Target, World, llvm, run};

const OUT: u64 = 0x12_0000_0000;
const IN: u64 = 0x34_ffff_ff00;

fn halves(address: u64) -> [u32; 2] {
    [address as u32, (address >> 32) as u32]
}

fn targets_from(generation: Generation) -> impl Iterator<Item = Target> {
    Target::ALL.into_iter().filter(move |target| target.generation >= generation)
}

/// Compiles and runs a shader. The user SGPRs in `arguments` are its `inreg` arguments.
fn execute(target: Target, ir: &str, mut arguments: Arguments, world: &mut World) -> Outcome {
    // Mesa's triple starts with a pointer to scratch: the base itself for compute shaders.
    let scratch = wavesmith_emulator::BufferDescriptor::scratch(target).0;
    arguments.user_sgprs.splice(..0, scratch[..2].iter().copied());
    let compiled = llvm::compile(target, ir, arguments.user_sgprs.len());
    let (program, launch) = compiled.unwrap_or_else(|error| panic!("{target}: {error}"));
    run(&program, &launch, &arguments, world).unwrap_or_else(|error| {
        panic!("{target}: {error}\n{}", program.lines().collect::<Vec<_>>().join("\n"))
    })
}

/// Runs a body that computes `%result` from `%lane` and `%in`, which points at `input`, and checks every thread.
fn check_threads(
    target: Target,
    threads: usize,
    declarations: &str,
    body: &str,
    input: &[u32],
    expected: impl Fn(u32) -> u32,
) {
    let ir = format!(
        "{declarations}
        define amdgpu_cs void @main(ptr addrspace(1) inreg %out, ptr addrspace(1) inreg %in, i32 %lane) #0 {{
        entry:
          {body}
          %result.at = getelementptr i32, ptr addrspace(1) %out, i32 %lane
          store i32 %result, ptr addrspace(1) %result.at
          ret void
        }}
        attributes #0 = {{ \"amdgpu-flat-work-group-size\"=\"{threads},{threads}\" }}"
    );
    let mut world = World::default();
    world.memory.map_undefined(OUT, 4 * threads);
    world.memory.map_words(IN, input);
    let user_sgprs = [halves(OUT), halves(IN)].concat();
    execute(
        target,
        &ir,
        Arguments { workgroup_size: [threads, 1, 1], user_sgprs, ..Arguments::default() },
        &mut world,
    );
    let expected: Vec<u32> = (0..threads as u32).map(expected).collect();
    assert_eq!(world.memory.words(OUT, threads), Some(expected), "{target}\n{body}");
}

/// Repeatable numbers with no pattern.
fn noise(count: usize) -> Vec<u32> {
    let next = |state: &u64| {
        Some(state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407))
    };
    std::iter::successors(Some(1), next)
        .skip(1)
        .take(count)
        .map(|state| (state >> 32) as u32)
        .collect()
}
