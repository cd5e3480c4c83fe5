//! Runs every shader in `examples/cases` in the emulator: compiled by a real server, launched from
//! its reply, on each GPU, wave size, ABI and back end.
//!
//! A case's header says what is right. Its test has the file's name.

#[path = "../support/mod.rs"]
mod support;

mod buffers;
mod constant32;
mod descriptors;
mod driver;
mod fixtures;
mod forms;
mod other_memory;
mod relocations;

use std::collections::BTreeSet;

macro_rules! cases {
    ($($module:ident { $($name:ident)* })*) => {
        const TESTED: &[&str] = &[$($(stringify!($name),)*)*];
        $($(
            #[test]
            fn $name() {
                $module::$name(&driver::Case::open(&stringify!($name).replace('_', "-")));
            }
        )*)*
    };
}

cases! {
    buffers {
        fatptr_atomics
        fatptr_divergent_select
        fatptr_gep_ptrtoint
        fatptr_loop_exit
        fatptr_phi_loop
    }
    constant32 {
        const32_divergent_load
        const32_divergent_phi
        const32_divergent_select
        const32_from_integer
        const32_gather
        const32_global
        const32_global_phi
        const32_global_select
        const32_loop_exit
        const32_memcpy
        const32_memcpy_loop
        const32_narrow_loads
        const32_no_high_bits
        const32_pointer_table
        const32_uniform_table
        const32_wide_loads
        const32_wrapping_offsets
    }
    descriptors {
        divergent_false_uniform
        divergent_false_uniform_wide_pointer
        divergent_image_loop_exit
        divergent_image_sampler
        divergent_scalar_buffer_load
        divergent_scalar_buffer_loop_exit
        divergent_scalar_buffer_wide
    }
    other_memory {
        flat_kernel_gfx6
        gds_counter
        global_kernel_gfx6
        kernel_launch_data
        private_dynamic_scratch
        private_dynamic_small
    }
    relocations {
        reloc_descriptor_array
        reloc_descriptor_offset
        reloc_lds_block
        smem_constant_base
    }
}

#[test]
fn every_case_has_a_test() {
    let folder = std::fs::read_dir(support::example("cases")).unwrap();
    let files: BTreeSet<_> =
        folder.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    assert_eq!(files, TESTED.iter().map(|name| name.replace('_', "-") + ".ll").collect());
}
