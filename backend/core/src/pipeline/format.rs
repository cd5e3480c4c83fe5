//! What a `VkFormat` of a vertex attribute or a colour attachment holds.

/// In Vulkan's order, and the hardware's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    Unorm,
    Snorm,
    Uscaled,
    Sscaled,
    Uint,
    Sint,
    Float,
    Srgb,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub channels: u32,
    /// Of the widest channel.
    pub bits: u32,
    pub number: Number,
    /// Blue comes first in memory.
    pub is_bgr: bool,
    /// The channels differ in width or are narrower than a byte, and share one word.
    pub is_packed: bool,
}

impl Format {
    /// `None` for depth, compressed and planar formats.
    pub fn from_vulkan(format: u32) -> Option<Self> {
        use Number::*;
        let nth =
            |index: u32, last| [Unorm, Snorm, Uscaled, Sscaled, Uint, Sint, last][index as usize];
        let wide = |index: u32| [Uint, Sint, Float][index as usize % 3];
        let (channels, bits, number) = match format {
            1 => (2, 4, Unorm),
            2 | 3 | 1_000_340_000 | 1_000_340_001 => (4, 4, Unorm),
            4 | 5 => (3, 6, Unorm),
            6..=8 | 1_000_470_000 => (4, 5, Unorm),
            9..=57 => {
                ([1, 2, 3, 3, 4, 4, 4][(format as usize - 9) / 7], 8, nth((format - 9) % 7, Srgb))
            }
            // Alpha alone is exported where any alpha is.
            1_000_470_001 => (4, 8, Unorm),
            58..=69 => (4, 10, nth((format - 58) % 6, Float)),
            70..=97 => ((format - 70) / 7 + 1, 16, nth((format - 70) % 7, Float)),
            98..=109 => ((format - 98) / 3 + 1, 32, wide(format - 98)),
            110..=121 => ((format - 110) / 3 + 1, 64, wide(format - 110)),
            122 => (3, 11, Float),
            123 => (3, 9, Float),
            _ => return None,
        };
        let is_bgr = matches!(format, 30..=36 | 44..=50 | 58..=63);
        Some(Self { channels, bits, number, is_bgr, is_packed: !bits.is_multiple_of(8) })
    }

    pub fn is_integer(self) -> bool {
        matches!(self.number, Number::Uint | Number::Sint)
    }

    /// What Vulkan makes a vertex attribute's address a multiple of.
    pub fn alignment(self) -> u32 {
        if self.is_packed { 4 } else { self.bits / 8 }
    }
}
