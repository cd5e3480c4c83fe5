//! The hazard checker on written sequences, and both timing checkers on LLVM's and ACO's code.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::process::{Command, Stdio};

use wavesmith_checkers::{hazards, waits};
use wavesmith_emulator::{Target, llvm};

/// Statements are separated by `/`.
fn disassembly(target: Target, assembly: &str) -> String {
    let mut child = Command::new("llvm-mc-22")
        .args(["-triple=amdgcn", "-filetype=obj", "-mcpu", target.gpu])
        .arg(format!("-mattr=+wavefrontsize{}", target.wave_size))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(assembly.replace('/', "\n").as_bytes()).unwrap();
    llvm::disassemble(target, &child.wait_with_output().unwrap().stdout).unwrap()
}

/// `CURE` in `sequence` stands for nothing, and then for each of the cures.
#[track_caller]
fn assert_hazard(gpu: &str, hazard: &str, sequence: &str, cures: &[&str]) {
    let target = Target::find(gpu, 64).unwrap();
    let check =
        |cure| hazards::check(&disassembly(target, &sequence.replace("CURE", cure)), target);
    assert!(check("").is_err_and(|error| error.ends_with(hazard)), "{:?}", check(""));
    cures.iter().for_each(|cure| assert_eq!(check(cure), Ok(()), "with `{cure}`"));
}

#[test]
fn trans_use() {
    let sequence = "v_sqrt_f32 v0, v1 / CURE / v_add_f32 v2, v0, v1";
    let cures = ["s_waitcnt_depctr 0xfff", &"v_mov_b32 v9, 0 /".repeat(6), "ds_store_b32 v5, v5"];
    assert_hazard("gfx1100", "trans_use", sequence, &cures);
}

#[test]
fn lds_direct() {
    let sequence = "v_add_f32 v1, v0, v0 / v_nop / CURE / lds_param_load v0, attr0.x wait_vdst:2";
    assert_hazard("gfx1100", "lds_direct", sequence, &["s_waitcnt_depctr 0xfff", "v_nop"]);
    let sequence = "ds_store_b32 v0, v1 / CURE / lds_param_load v0, attr0.x wait_vdst:0";
    assert_hazard("gfx1100", "lds_direct", sequence, &["s_waitcnt_depctr 0xffe3", "v_nop"]);
    let sequence = "ds_store_b32 v0, v1 / CURE / ds_param_load v0, attr0.x wait_vm_vsrc:1";
    assert_hazard("gfx1201", "lds_direct", sequence, &["ds_param_load v9, attr0.x wait_vm_vsrc:0"]);
}

#[test]
fn partial_forwarding() {
    let sequence =
        "v_mov_b32 v0, 0 / s_mov_b64 exec, -1 / v_mov_b32 v1, 0 / CURE / v_add_f32 v2, v0, v1";
    let cures = ["s_waitcnt_depctr 0xfff", &"v_nop /".repeat(5)];
    assert_hazard("gfx1100", "partial_forwarding", sequence, &cures);
}

#[test]
fn mask_write() {
    let sequence = "s_branch start / again: / s_mov_b64 s[2:3], 0 / CURE / s_not_b64 s[4:5], s[2:3] / \
                    start: / v_cndmask_b32 v0, 0, 1, s[2:3] / s_cbranch_scc1 again";
    assert_hazard("gfx1100", "mask_write", sequence, &["s_waitcnt_depctr 0xfffe"]);
    let sequence = "v_cndmask_b32 v0, 0, v1, vcc / CURE / s_mov_b64 vcc, 0 / s_not_b64 s[0:1], vcc";
    assert_hazard("gfx1100", "mask_write", sequence, &["v_mov_b32 v5, s9"]);
    let sequence = "v_cndmask_b32 v0, 0, v1, vcc / v_cmp_eq_u32 vcc, 0, v2 / CURE / \
                    v_cndmask_b32 v3, 0, v1, vcc";
    assert_hazard("gfx1100", "mask_write", sequence, &["s_waitcnt_depctr 0xfffd"]);
}

#[test]
fn sgpr_read() {
    let sequence = "v_mov_b32 v0, s1 / s_mov_b32 s0, 0 / CURE / s_not_b32 s4, s0";
    assert_hazard("gfx1201", "sgpr_read", sequence, &["s_wait_alu 0xfffe"]);
    let sequence = "v_mov_b32 v0, s1 / v_readfirstlane_b32 s0, v3 / CURE / v_mov_b32 v1, s0";
    assert_hazard("gfx1201", "sgpr_read", sequence, &["s_wait_alu 0xf1ff"]);
    let sequence =
        "v_mov_b32 v0, vcc_lo / v_add_co_u32 v1, vcc, v1, v2 / CURE / v_mov_b32 v1, vcc_hi";
    assert_hazard("gfx1201", "sgpr_read", sequence, &["s_wait_alu 0xfffd"]);
}

#[test]
fn before_gfx11_the_other_arm_may_use_a_register_that_is_being_loaded() {
    let check = |gpu, exec| {
        let (target, load) = (Target::find(gpu, 64).unwrap(), "global_load_dword v0, v[2:3], off");
        let arms = format!("s_and_saveexec_b64 s[0:1], vcc / {load} / {exec} / v_mov_b32 v0, 0");
        waits::check(&disassembly(target, &arms), target)
    };
    assert_eq!(check("gfx1030", "s_andn2_b64 exec, s[0:1], exec"), Ok(()));
    assert!(check("gfx1100", "s_andn2_b64 exec, s[0:1], exec").is_err());
    assert!(check("gfx1030", "s_mov_b64 exec, s[0:1]").is_err());
    assert!(
        check("gfx1030", "s_andn2_b64 exec, s[0:1], exec / s_or_b64 exec, exec, s[0:1]").is_err()
    );
}

#[test]
fn no_wave_with_a_lane_skips_both_arms() {
    let check = |guard: &str, second_arm: &str| {
        let code = format!(
            "global_load_dword v0, v[2:3], off / s_and_saveexec_b64 s[0:1], vcc / {guard} / \
            s_and_saveexec_b64 s[2:3], s[8:9] / s_cbranch_execz other / s_waitcnt vmcnt(0) / \
            other: / {second_arm} / s_cbranch_execz both / s_waitcnt vmcnt(0) / \
            both: / s_mov_b64 exec, s[2:3] / v_mov_b32 v1, v0 / end: / s_endpgm"
        );
        let target = Target::find("gfx1100", 64).unwrap();
        waits::check(&disassembly(target, &code), target)
    };
    let (guard, the_rest) = ("s_cbranch_execz end", "s_andn2_b64 exec, s[2:3], exec");
    assert_eq!(check(guard, the_rest), Ok(()));
    assert!(check("", the_rest).is_err());
    assert!(check(guard, "s_and_b64 exec, s[2:3], s[10:11]").is_err());
}

/// LLVM's search enters each block once, and ACO's each loop header, so they miss these.
#[test]
fn hazards_are_found_on_a_path_that_shares_a_block_with_another() {
    let sequence = "v_add_f32 v1, v0, v0 / CURE / s_cbranch_execz short / v_nop / v_nop / \
                    short: / lds_param_load v0, attr0.x wait_vdst:2";
    assert_hazard("gfx1100", "lds_direct", sequence, &["v_nop / v_nop"]);
    let sequence = "v_mov_b32 v2, 0 / again: / s_mov_b64 exec, s[0:1] / CURE / v_or_b32 v6, v0, v2 / \
                    v_add_nc_u32 v0, 4, v0 / s_cbranch_scc1 again";
    assert_hazard("gfx1100", "partial_forwarding", sequence, &["s_waitcnt_depctr 0xfff"]);
}

/// Checks a listing. Then leaves out one kind of wait at a time, and adds what that shows to `found`.
fn calibrate(text: &str, target: Target, found: &mut BTreeSet<String>) -> Result<(), String> {
    waits::check(text, target).and(hazards::check(text, target))?;
    let without = |words: &[&str]| {
        let kept = text.split_inclusive('\n');
        kept.filter(|line| !words.iter().any(|word| line.contains(word))).collect::<String>()
    };
    let errors = [
        waits::check(&without(&["vmcnt", "loadcnt"]), target),
        waits::check(&without(&["lgkmcnt", "kmcnt"]), target),
        hazards::check(&without(&["depctr", "s_wait_alu"]), target),
    ];
    let errors = errors.into_iter().filter_map(Result::err);
    found.extend(errors.filter_map(|error| Some(error.rsplit(' ').next()?.to_owned())));
    Ok(())
}

const GPUS: [(&str, &str, &[&str]); 3] = [
    ("gfx1030", "navi21", &["vmcnt", "lgkmcnt"]),
    ("gfx1100", "navi31", &["vmcnt", "lgkmcnt", "trans_use"]),
    ("gfx1201", "gfx1201", &["loadcnt", "kmcnt", "sgpr_read"]),
];

/// Each listing has a name and a wave size. Returns what is amiss.
fn calibrate_all(
    gpu: &str,
    listings: Vec<(String, usize, String)>,
    faults: &[&str],
) -> Vec<String> {
    let mut found = BTreeSet::new();
    let rejected = listings.iter().filter_map(|(name, wave_size, text)| {
        let verdict = calibrate(text, Target::find(gpu, *wave_size).unwrap(), &mut found);
        verdict.err().map(|error| format!("{name}: {error}"))
    });
    let rejected: Vec<_> = rejected.collect();
    println!("{gpu}: {} listings, and these planted faults: {found:?}", listings.len());
    let missed = faults.iter().filter(|fault| !found.contains(**fault));
    rejected.into_iter().chain(missed.map(|fault| format!("{gpu} never shows {fault}"))).collect()
}

fn takes_all() -> bool {
    std::env::var_os("WAVESMITH_CORPUS_ALL").is_some()
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs WAVESMITH_CORPUS")]
fn llvms_code_passes_and_fails_without_its_waits() {
    let every = if takes_all() { 1 } else { 16 };
    let corpus = wavesmith_corpus::Corpus::open(&wavesmith_corpus::folder(), every).unwrap();
    let mut amiss = Vec::new();
    for (gpu, _, faults) in GPUS {
        let listings = corpus.of_gpu(gpu).filter_map(|module| {
            // Plain LLVM crashes on atomics in GDS.
            let ir = Some(module.read().unwrap()).filter(|ir| !ir.contains("addrspace(2)"))?;
            let wave_size = if ir.contains("+wavefrontsize64") { 64 } else { 32 };
            let target = Target::find(gpu, wave_size).unwrap();
            let text = llvm::disassemble(target, &llvm::llc(target, &ir, "obj").unwrap()).unwrap();
            Some((module.text.display().to_string(), wave_size, text))
        });
        amiss.extend(calibrate_all(gpu, listings.collect(), faults));
    }
    assert!(amiss.is_empty(), "{amiss:#?}");
}

/// The driver's disassembler loses its place after an instruction that it lacks, so this reads the
/// words again. LLVM 22 lacks one too: a scalar load whose result or descriptor reaches into VCC.
/// It is given one in which both start at s0.
fn disassemble_again(target: Target, mut words: Vec<u32>) -> String {
    const SCALAR_LOAD: u32 = 0x3d;
    const OPERANDS: u32 = 0x1fff;
    let mut moved = BTreeMap::new();
    let text = loop {
        let assembly: String = words.iter().map(|word| format!(".long {word}/")).collect();
        let text = disassembly(target, &assembly);
        let Some((_, unknown)) = text.split_once(".long") else { break text };
        let address = &unknown.split_once("// ").unwrap().1[..12];
        let word = &mut words[usize::from_str_radix(address, 16).unwrap() / 4];
        assert!(*word >> 26 == SCALAR_LOAD && *word & OPERANDS != 0, "LLVM lacks {word:#x}");
        moved.insert(format!("// {address}:"), [*word >> 6 & 127, 2 * (*word & 63)]);
        *word &= !OPERANDS;
    };
    let move_back = |line: &str| {
        let (_, firsts) = moved.iter().find(|(address, _)| line.contains(*address))?;
        let (name, operands) = line.split_once(' ')?;
        let mut operands: Vec<_> = operands.splitn(3, ", ").map(String::from).collect();
        for (operand, first) in operands.iter_mut().zip(firsts) {
            let last: u32 = operand.trim_matches(['s', ']']).rsplit(':').next()?.parse().ok()?;
            *operand = format!("s[{first}:{}]", first + last);
        }
        Some(format!("{name} {}", operands.join(", ")))
    };
    text.split_inclusive('\n').map(|line| move_back(line).unwrap_or(line.into())).collect()
}

/// Rewrites a listing as RADV prints it in the form of `llvm-objdump -d`. Also gives its wave size.
fn from_radv(gpu: &str, listing: &str) -> (usize, String) {
    let mut lines = Vec::new();
    for line in listing.lines().map(str::trim) {
        lines.extend(line.split_once(';'));
        if let Some(rest) = line.strip_prefix("(then repeated ") {
            let count = rest.split(' ').next().unwrap().parse().unwrap();
            lines.extend(std::iter::repeat_n(*lines.last().unwrap(), count));
        }
    }
    let is_wave64 =
        [" exec,", " exec ", " vcc,", " vcc "].iter().any(|word| listing.contains(word));
    let target = Target::find(gpu, if is_wave64 { 64 } else { 32 }).unwrap();
    if listing.contains("(invalid instruction)") {
        let words = lines.iter().flat_map(|line| line.1.split_whitespace());
        let words = words.map(|word| u32::from_str_radix(word, 16).unwrap());
        return (target.wave_size, disassemble_again(target, words.collect()));
    }
    let mut end = 0;
    let placed = lines.iter().map(|(text, words)| {
        let address = end;
        end += 4 * words.split_whitespace().count();
        format!("{text} // {address:x}:{words}\n")
    });
    (target.wave_size, placed.collect())
}

/// `ACO_LISTINGS` may name a folder with what `radv-bench --isa` wrote for each family.
#[test]
#[cfg_attr(not(has_corpus), ignore = "needs WAVESMITH_CORPUS")]
fn acos_code_passes_and_fails_without_its_waits() {
    let (corpus, fresh) = (wavesmith_corpus::folder(), tempfile::tempdir().unwrap());
    let given = std::env::var_os("ACO_LISTINGS").map(std::path::PathBuf::from);
    let mut amiss = Vec::new();
    for (gpu, family, faults) in GPUS {
        let folder = given.as_deref().unwrap_or(fresh.path()).join(family);
        if given.is_none() {
            let mut replay = Command::new(corpus.join("../tools/radv-bench"));
            replay
                .args(["--family", family, "--limit", "8", "--repeat", "1", "--isa"])
                .arg(&folder);
            replay.args(["mpv", "pygfx"].map(|name| corpus.join(format!("foz/{name}.foz"))));
            assert!(replay.output().unwrap().status.success());
        }
        let listings = std::fs::read_dir(folder).unwrap().map(|entry| {
            let path = entry.unwrap().path();
            let (wave_size, text) = from_radv(gpu, &std::fs::read_to_string(&path).unwrap());
            (path.display().to_string(), wave_size, text)
        });
        amiss.extend(calibrate_all(gpu, listings.collect(), faults));
    }
    assert!(amiss.is_empty(), "{amiss:#?}");
}
