//! The native compiler's code for SPIR-V, in the emulator, against lavapipe and against known answers.

mod arithmetic;
mod calibration;
mod case;
mod control;
mod corners;
mod corpus;
mod float_modes;
mod images;
mod memory;
mod pixels;
mod precision;
mod producers;
mod reuse;
mod subgroups;
mod vertices;
