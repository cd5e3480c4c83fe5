//! Gives each instruction one name, whatever its generation and encoding call it.
//!
//! Memory instructions spell their widths in several ways too; `memory::transfer` reads those.

use crate::Generation;

/// Applied in order, to any part of a name.
const RESPELLINGS: [(&str, &str); 12] = [
    ("v_dual_", "v_"),
    ("_nc_", "_"),
    ("_num_", "_"),
    ("_andn1_", "_and_not0_"),
    ("_andn2_", "_and_not1_"),
    ("_orn1_", "_or_not0_"),
    ("_orn2_", "_or_not1_"),
    ("_legacy_", "_dx9_zero_"),
    ("_pkrtz_", "_pk_rtz_"),
    ("_pknorm_", "_pk_norm_"),
    ("ds_read", "ds_load"),
    ("ds_write", "ds_store"),
];

/// On gfx6 these write a carry. gfx9 reuses the names for additions that do not.
const GFX6_NAMES: [(&str, &str); 3] = [
    ("v_add_i32", "v_add_co_u32"),
    ("v_sub_i32", "v_sub_co_u32"),
    ("v_subrev_i32", "v_subrev_co_u32"),
];

pub(super) fn canonical(mnemonic: &str, generation: Generation) -> String {
    let bare = ["_dpp", "_sdwa", "_e32", "_e64"]
        .iter()
        .fold(mnemonic, |name, suffix| name.trim_end_matches(suffix));
    match GFX6_NAMES.iter().find(|(old, _)| generation == Generation::Gfx6 && *old == bare) {
        Some((_, new)) => (*new).into(),
        None => {
            RESPELLINGS.iter().fold(bare.into(), |name: String, (old, new)| name.replace(old, new))
        }
    }
}
