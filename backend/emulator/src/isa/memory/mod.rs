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
