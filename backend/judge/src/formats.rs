//! Leads from Vulkan's formats to the hardware's. A scene may only name formats that both have.

use wavesmith_core::pipeline::{self, Number};
use wavesmith_emulator::Format;

pub const DEPTH32: u32 = 126;

pub fn describe(format: u32) -> pipeline::Format {
    const R32_SFLOAT: u32 = 100;
    let color = if format == DEPTH32 { R32_SFLOAT } else { format };
    pipeline::Format::from_vulkan(color)
        .unwrap_or_else(|| panic!("format {format} has no channels"))
}

/// The format with this many 32-bit channels of the kind that a shader sees.
pub fn wide(number: Number, channels: u32) -> u32 {
    const R32_UINT: u32 = 98;
    let kind = [Number::Uint, Number::Sint].iter().position(|&kind| kind == number).unwrap_or(2);
    R32_UINT + 3 * (channels - 1) + kind as u32
}

/// As LLVM names it, whether or not a GPU has it.
pub fn name(format: pipeline::Format) -> String {
    let layout = match format.bits {
        10 => "2_10_10_10".into(),
        11 => "10_11_11".into(),
        bits => vec![bits.to_string(); format.channels as usize].join("_"),
    };
    format!("{layout}_{:?}", format.number).to_uppercase()
}

/// A texel of one 64-bit integer is a pair of dwords.
pub fn texel(format: u32) -> Format {
    let name = name(describe(format)).replace("64", "32_32");
    Format::named(&name).unwrap_or_else(|| panic!("the hardware has no format {name}"))
}

/// What a descriptor puts in each channel: 0 and 1 are constants, and 4 to 7 pick from memory.
pub fn selects(format: pipeline::Format) -> [u32; 4] {
    let channels = if format.bits == 64 { 2 } else { format.channels };
    let order = if format.is_bgr { [2, 1, 0, 3] } else { [0, 1, 2, 3] };
    order.map(|channel| if channel < channels { 4 + channel } else { u32::from(channel == 3) })
}

/// The `VkFormat` of each of SPIR-V's image formats. 0 is unknown.
pub const OF_SPIRV: [u32; 42] = [
    0, 109, 97, 100, 37, 38, 103, 83, 122, 76, 91, 64, 77, 16, 70, 9, 92, 78, 17, 71, 10, 108, 96,
    42, 99, 102, 82, 21, 75, 14, 107, 95, 41, 98, 68, 101, 81, 20, 74, 13, 110, 111,
];
