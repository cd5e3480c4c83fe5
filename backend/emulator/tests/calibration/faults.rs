//! Planted faults are caught and named, and their harmless neighbours are not.

use std::collections::HashMap;

use wavesmith_emulator::{
    Arguments, Error, Fault, Launch, Outcome, Program, Sink, Stage, Target, World, run,
};

use crate::{IN, OUT, halves};

/// Runs gfx1100 assembly with `;` between its lines, as two waves with 8 VGPRs and 16 bytes of each memory.
///
/// `s[0:1]` points at 256 writable bytes, and `s[2:3]` at 4 read-only ones.
fn attempt(assembly: &str, edit: impl Fn(&mut Launch)) -> Result<Outcome, Error> {
    let target = Target::find("gfx1100", 32).unwrap();
    let program =
        Program::from_assembly(target, &assembly.replace(';', "\n"), 0x1000, &HashMap::new())?;
    let mut launch = Launch {
        stage: Stage::Compute,
        entry: 0x1000,
        rsrc1: 0,
        rsrc2: 4 << 1 | 1,
        lds_bytes: 16,
        gds_bytes: 16,
        scratch_bytes_per_lane: 16,
    };
    edit(&mut launch);
    let mut world = World::default();
    world.memory.map_undefined(OUT, 256);
    world.memory.map_read_only(IN, &[0; 4]);
    let user_sgprs = [halves(OUT), halves(IN)].concat();
    run(
        &program,
        &launch,
        &Arguments { user_sgprs, step_limit: 1000, ..Arguments::default() },
        &mut world,
    )
}

/// The last instruction must be the one that is blamed.
#[track_caller]
fn assert_fault(assembly: &str, expected: Fault) {
    match attempt(&format!("{assembly}; s_endpgm"), |_| {}) {
        Err(Error::Fault { instruction, fault, .. }) => {
            assert_eq!(
                (fault, instruction.as_str()),
                (expected, assembly.rsplit(';').next().unwrap().trim())
            );
        }
        other => panic!("`{assembly}` gave {:?}", other.map(|_| "no fault")),
    }
}

#[track_caller]
fn assert_runs(assembly: &str) {
    if let Err(error) = attempt(&format!("{assembly}; s_endpgm"), |_| {}) {
        panic!("{error}");
    }
}

const STORE_V1: &str = "v_mov_b32 v7, 0; global_store_b32 v7, v1, s[0:1]";

#[test]
fn undefined_values_are_caught_at_each_sink() {
    assert_fault(
        "v_add_nc_u32 v1, v0, v2; global_load_b32 v1, v1, s[0:1]",
        Fault::Undefined(Sink::Address),
    );
    assert_fault("s_load_b32 s4, s[8:9], 0x0", Fault::Undefined(Sink::Address));
    assert_fault("buffer_load_b32 v1, off, s[4:7], 0", Fault::Undefined(Sink::Descriptor));
    assert_fault("top:; s_cmp_eq_u32 s9, 0; s_cbranch_scc1 top", Fault::Undefined(Sink::Branch));
    assert_fault("v_cmpx_eq_u32 v0, v1; v_mov_b32 v1, 0", Fault::Undefined(Sink::Exec));
    assert_fault(STORE_V1, Fault::Undefined(Sink::Store));
    assert_fault("v_mov_b32 v2, 0; ds_store_b32 v2, v1", Fault::Undefined(Sink::Store));
    assert_fault("exp pos0 v0, v0, v1, v0 done", Fault::Undefined(Sink::Export));
}

#[test]
fn undefined_values_are_tracked_per_lane() {
    let define_all_but_lane_0 = "s_mov_b32 exec_lo, -2; v_mov_b32 v1, 0";
    assert_runs(&format!("{define_all_but_lane_0}; {STORE_V1}"));
    assert_fault(
        &format!("{define_all_but_lane_0}; s_mov_b32 exec_lo, -1; {STORE_V1}"),
        Fault::Undefined(Sink::Store),
    );
    assert_runs(&format!("v_cndmask_b32 v1, v0, v2, 0; {STORE_V1}"));
    assert_fault(
        &format!("v_cndmask_b32 v1, v0, v2, 4; {STORE_V1}"),
        Fault::Undefined(Sink::Store),
    );
}

#[test]
fn undefined_values_are_tracked_per_bit() {
    assert_runs("s_and_b32 s4, s9, 1; s_and_not1_b32 exec_lo, s4, 1; v_mov_b32 v1, 0");
    assert_fault(
        "s_and_b32 s4, s9, 3; s_and_not1_b32 exec_lo, s4, 1; v_mov_b32 v1, 0",
        Fault::Undefined(Sink::Exec),
    );
    assert_runs("s_or_b32 vcc_lo, s9, 8; s_cbranch_vccnz end; s_trap 2; end:");
    assert_runs(
        "v_mov_b32 v7, 0; v_mov_b16 v1.l, 1; v_add_nc_u32 v1, 5, v1; global_store_b16 v7, v1, s[0:1]",
    );
    assert_fault(&format!("v_mov_b16 v1.l, 1; {STORE_V1}"), Fault::Undefined(Sink::Store));
}

#[test]
fn memory_remembers_what_is_undefined() {
    assert_runs("scratch_store_b32 off, v1, off");
    for load in [
        "scratch_store_b32 off, v2, off; scratch_load_b32 v1, off, off",
        "v_mov_b32 v2, 0; ds_load_b32 v1, v2",
    ] {
        assert_fault(&format!("{load}; {STORE_V1}"), Fault::Undefined(Sink::Store));
    }
}

#[test]
fn a_missing_barrier_shows() {
    let last_thread_writes =
        "v_mov_b32 v2, 0; v_cmpx_eq_u32 63, v0; ds_store_b32 v2, v0; s_mov_b32 exec_lo, -1";
    let everyone_reads = format!("ds_load_b32 v1, v2; {STORE_V1}");
    assert_runs(&format!("{last_thread_writes}; s_barrier; {everyone_reads}"));
    assert_fault(&format!("{last_thread_writes}; {everyone_reads}"), Fault::Undefined(Sink::Store));
}

#[test]
fn nothing_beyond_the_launch_data_can_be_touched() {
    let beyond = |space, offset, allocated| Fault::NotAllocated { space, offset, allocated };
    assert_fault(
        "v_mov_b32 v8, 0",
        Fault::RegisterNotAllocated { file: 'v', register: 8, allocated: 8 },
    );
    assert_fault(
        "s_mov_b32 m0, 9; v_movrels_b32 v1, v0",
        Fault::RegisterNotAllocated { file: 'v', register: 9, allocated: 8 },
    );
    assert_fault("v_mov_b32 v2, 0; ds_load_b32 v1, v2 offset:16", beyond("LDS", 16, 16));
    assert_fault(
        "v_mov_b32 v2, 16; s_mov_b32 m0, 64; ds_add_u32 v2, v0 gds",
        beyond("GDS", 16, 16),
    );
    assert_fault(
        "v_mov_b32 v2, 8; s_mov_b32 m0, 8; ds_add_u32 v2, v0 gds",
        beyond("the window in M0", 8, 8),
    );
    assert_fault("scratch_load_b32 v1, off, off offset:16", beyond("scratch", 512, 512));
    assert_fault("s_load_b32 s4, s[0:1], 0x100", Fault::Unmapped(OUT + 256));
    assert_fault("v_mov_b32 v2, 0; global_store_b32 v2, v0, s[2:3]", Fault::ReadOnly(IN));
    assert_fault(
        "v_mov_b32 v2, 2; global_atomic_add_u32 v2, v0, s[0:1]",
        Fault::Misaligned(OUT + 2),
    );
}

#[test]
fn rsrc2_decides_what_is_loaded() {
    let store_workgroup_id = format!("v_mov_b32 v1, s4; {STORE_V1}; s_endpgm");
    assert!(attempt(&store_workgroup_id, |launch| launch.rsrc2 |= 1 << 7).is_ok());
    assert!(matches!(attempt(&store_workgroup_id, |_| {}), Err(Error::Fault { .. })));
    let without_scratch =
        attempt("scratch_store_b32 off, v0, off; s_endpgm", |launch| launch.rsrc2 &= !1);
    assert!(matches!(without_scratch, Err(Error::Fault { fault: Fault::NotAllocated { .. }, .. })));
    assert!(matches!(attempt("s_endpgm", |launch| launch.rsrc2 = 3 << 1), Err(Error::Launch(_))));
    let no_interpolant = Stage::Pixel { input_enable: 1 << 8, input_address: 1 << 8 };
    assert!(matches!(
        attempt("s_endpgm", |launch| launch.stage = no_interpolant),
        Err(Error::Launch(_))
    ));
}

#[test]
fn a_program_must_end() {
    assert_fault("top:; s_branch top", Fault::StepLimit(1000));
    assert!(matches!(
        attempt("s_nop 0", |_| {}),
        Err(Error::Fault { fault: Fault::NoInstruction(_), .. })
    ));
}

#[test]
fn unknown_text_is_refused_even_where_it_never_runs() {
    for line in [
        "v_frobnicate_b32 v0, v1",
        "v_mov_b32 v0, v1 sideways",
        "buffer_load_b32 v1, off, s[4:7], 0 tfe",
        "v_add_f32 v0, v1",
        "v_add_f32 v0, v1, v2, v3",
        "v_add_f64 v[0:1], v2, v3",
        "v_cmp_eq_u32 vcc, v0, v1",
        "s_mov_b32 s0, v0",
        "s_mov_b32 s0, table@abs32@lo",
        "s_branch nowhere",
        ".long 0xdeadbeef // 000000000000: DEADBEEF",
    ] {
        let result = match line.contains("//") {
            true => Program::from_disassembly(Target::ALL[2], line, 0).map(drop),
            false => attempt(&format!("s_endpgm; {line}"), |_| {}).map(drop),
        };
        assert!(matches!(result, Err(Error::Decode { .. })), "{line}");
    }
}
