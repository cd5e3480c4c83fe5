//! The memory that the cases read and write, and the comparison of what they leave there.

use wavesmith_emulator::{BufferDescriptor, Target, World};

use crate::driver::{Shader, Verdict, Wrong};

/// Just below a 4 GiB boundary, so that an address without its carry is wrong.
pub const OUT: u64 = 0x12_ffff_ff80;
pub const OUT_SGPRS: [u32; 2] = halves(OUT);

/// The high half of 32-bit addresses that the cases state.
pub const HIGH_HALF: u64 = 0xffff_8000 << 32;
/// Its top bit is set, so that a pointer which is sign-extended is wrong.
pub const TABLE: u32 = 0x9000_1000;

pub const fn halves(address: u64) -> [u32; 2] {
    [address as u32, (address >> 32) as u32]
}

/// Dword `index` of an endless table with no pattern.
pub fn noise(index: u32) -> u32 {
    let mixed = (index + 1).wrapping_mul(0x9e37_79b9);
    (mixed ^ mixed >> 15).wrapping_mul(0x85eb_ca6b).rotate_left(13)
}

pub fn noise_table(length: u32) -> Vec<u32> {
    (0..length).map(noise).collect()
}

/// A world with `dwords` of unwritten output.
pub fn world_with_output(dwords: usize) -> World {
    let mut world = World::default();
    world.memory.map_undefined(OUT, 4 * dwords);
    world
}

pub fn buffer_address(index: u32) -> u64 {
    0x34_0000_0000 + (u64::from(index) << 16)
}

/// Maps a buffer, and gives its descriptor.
pub fn map_buffer(world: &mut World, target: Target, index: u32, contents: &[u32]) -> [u32; 4] {
    world.memory.map_words(buffer_address(index), contents);
    BufferDescriptor::raw(target, buffer_address(index), 4 * contents.len() as u32).0
}

/// Dword `position` of one of the buffers of [`read_buffers`]. The first is the buffer's own index.
pub fn buffer_dword(buffer: u32, position: u32) -> u32 {
    if position == 0 { buffer } else { noise(4 * buffer + position) }
}

/// `None` stands for a dword that must stay unwritten.
pub fn expect_at(
    world: &World,
    address: u64,
    expected: impl IntoIterator<Item = impl Into<Option<u32>>>,
) -> Verdict {
    for (index, expected) in (0..).zip(expected) {
        let (found, expected) = (world.memory.word(address + 4 * index), expected.into());
        if found != expected {
            return Err(Wrong::Answer(format!("dword {index} is {found:x?}, not {expected:x?}")));
        }
    }
    Ok(())
}

/// Runs a shader of `(out, table, lane)`, in which each lane must store one dword.
pub fn run_with_table(
    shader: &Shader,
    mut world: World,
    table: &[u32],
    expected: impl Fn(u32) -> u32,
) -> Verdict {
    world.memory.map_words(HIGH_HALF | u64::from(TABLE), table);
    shader.dispatch(&mut world, &[OUT_SGPRS[0], OUT_SGPRS[1], TABLE])?;
    expect_at(&world, OUT, (0..64).map(expected))
}

/// A judge for a shader whose table holds [`noise`].
pub fn read_noise(expected: impl Fn(u32) -> u32 + Copy) -> impl Fn(&Shader) -> Verdict + Copy {
    move |shader| run_with_table(shader, world_with_output(64), &noise_table(1024), expected)
}

/// A judge for a shader whose table holds the descriptors of 64 buffers.
pub fn read_buffers(expected: impl Fn(u32) -> u32 + Copy) -> impl Fn(&Shader) -> Verdict + Copy {
    move |shader| {
        let mut world = world_with_output(64);
        let map = |index| {
            map_buffer(
                &mut world,
                shader.target(),
                index,
                &[0, 1, 2, 3].map(|at| buffer_dword(index, at)),
            )
        };
        let table: Vec<u32> = (0..64).flat_map(map).collect();
        run_with_table(shader, world, &table, expected)
    }
}

pub fn sum(dwords: impl IntoIterator<Item = u32>) -> u32 {
    dwords.into_iter().fold(0, u32::wrapping_add)
}
