//! Memory instructions. `transfer` and `atomic` say what moves; each of the others works out where.

mod atomic;
pub(super) mod buffer;
pub(super) mod flat;
pub(super) mod image;
pub(super) mod scalar;
pub(super) mod shared;
mod transfer;

use crate::syntax::Statement;

/// Takes the cache policy, and says whether it would make an atomic return the old value.
fn take_cache_policy(statement: &mut Statement) -> bool {
    let returns = statement.flag("glc")
        | statement.modifier("th").is_some_and(|hint| hint.ends_with("RETURN"));
    statement.ignore(&["slc", "dlc", "scope", "nv"]);
    returns
}

/// For a load with `tfe`, memory is absent in every third lane. There the load sets its `status`
/// register and no other; elsewhere it leaves `status` alone.
fn is_resident(wave: &mut crate::wave::Wave, status: usize, lane: usize) -> bool {
    if lane % 3 == 2 {
        wave.set_vector(status, 1, lane, crate::value::Value::known(1));
    }
    lane % 3 != 2
}
