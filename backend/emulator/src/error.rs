//! The ways in which reading or running a program fails.

/// Why a program was not run to its end.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The text holds an instruction, operand or modifier that the emulator does not know.
    #[error("cannot decode `{instruction}`: {reason}")]
    Decode { instruction: String, reason: String },
    /// The launch data and the arguments do not fit together.
    #[error("cannot launch: {0}")]
    Launch(String),
    /// The exports and messages of a stage are not those that its registers promise.
    #[error("the hardware would hang or misread: {0}")]
    Protocol(String),
    /// The program did something that a correct one never does.
    #[error("wave {wave} at {address:#x}, `{instruction}`: {fault}")]
    Fault { wave: usize, address: u64, instruction: String, fault: Fault },
    /// One of LLVM's programs is missing or failed.
    #[error("{program} failed: {message}")]
    Tool { program: &'static str, message: String },
}

/// What one instruction did wrong.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("an undefined value reaches {0}")]
    Undefined(Sink),
    #[error("{file}{register} is beyond the {allocated} registers that the launch allocates")]
    RegisterNotAllocated { file: char, register: usize, allocated: usize },
    #[error("offset {offset} is beyond the {allocated} bytes of {space} that the launch allocates")]
    NotAllocated { space: &'static str, offset: u64, allocated: usize },
    #[error("nothing is mapped at {0:#x}")]
    Unmapped(u64),
    #[error("{0:#x} is read-only")]
    ReadOnly(u64),
    #[error("an atomic at {0:#x} is misaligned")]
    Misaligned(u64),
    #[error("control passes to {0:#x}, where there is no instruction")]
    NoInstruction(u64),
    #[error("still running after {0} instructions")]
    StepLimit(u64),
    #[error("M0 does not hold the primitive mask")]
    PrimitiveMask,
    #[error("the program traps")]
    Trap,
    #[error("{0} is not modelled")]
    NotModelled(String),
}

/// A place that an undefined value must not reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Sink {
    #[error("an address")]
    Address,
    #[error("a descriptor")]
    Descriptor,
    #[error("a branch")]
    Branch,
    #[error("the exec mask")]
    Exec,
    #[error("a store")]
    Store,
    #[error("an export")]
    Export,
    #[error("a control register")]
    Control,
}
