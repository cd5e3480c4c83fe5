//! The GPU generation and wave size that code is read and run for.

/// A family of GPUs with one instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Generation {
    Gfx6,
    Gfx9,
    Gfx10,
    Gfx11,
    Gfx12,
}

/// A GPU and one of its wave sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// LLVM's name for the GPU.
    pub gpu: &'static str,
    pub generation: Generation,
    pub wave_size: usize,
}

impl Target {
    /// One GPU of each generation, in each wave size that it has.
    pub const ALL: [Target; 8] = [
        Target { gpu: "gfx600", generation: Generation::Gfx6, wave_size: 64 },
        Target { gpu: "gfx900", generation: Generation::Gfx9, wave_size: 64 },
        Target { gpu: "gfx1030", generation: Generation::Gfx10, wave_size: 32 },
        Target { gpu: "gfx1030", generation: Generation::Gfx10, wave_size: 64 },
        Target { gpu: "gfx1100", generation: Generation::Gfx11, wave_size: 32 },
        Target { gpu: "gfx1100", generation: Generation::Gfx11, wave_size: 64 },
        Target { gpu: "gfx1201", generation: Generation::Gfx12, wave_size: 32 },
        Target { gpu: "gfx1201", generation: Generation::Gfx12, wave_size: 64 },
    ];

    /// Finds a member of [`Target::ALL`].
    pub fn find(gpu: &str, wave_size: usize) -> Option<Target> {
        Self::ALL.into_iter().find(|target| target.gpu == gpu && target.wave_size == wave_size)
    }

    /// How many scalar registers hold one bit for each lane.
    pub(crate) fn mask_registers(self) -> usize {
        self.wave_size / 32
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} wave{}", self.gpu, self.wave_size)
    }
}
