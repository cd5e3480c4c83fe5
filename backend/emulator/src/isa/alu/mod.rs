//! Arithmetic. `integer`, `float` and `compare` fill one table of operations on values; `scalar`, `vector` and
//! `packed` connect those operations to registers.

mod compare;
mod float;
mod integer;
pub(super) mod operation;
pub(super) mod packed;
pub(super) mod ports;
pub(super) mod scalar;
mod table;
pub(super) mod vector;
