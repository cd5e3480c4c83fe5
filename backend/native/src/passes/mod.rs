//! Passes over the IR. `compile` has their order.

mod close_loops;
mod combine;
mod merge_accesses;
mod prune;
mod rebuild;
mod schedule;
mod uniformity;

pub use close_loops::close_loops;
pub use combine::combine;
pub use merge_accesses::merge_accesses;
pub use prune::{Uses, prune};
pub use rebuild::{Link, Round, Tables, rebuild};
pub use schedule::schedule;
pub use uniformity::{Place, Uniformity};
